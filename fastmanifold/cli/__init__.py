"""The `fastmanifold` command."""
