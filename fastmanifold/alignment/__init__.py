"""Per-neighbourhood solves and their assembly into one sparse matrix."""
