"""Each module lists its comparisons in `CASES`."""
