"""Neighbour search, and graphs made from its results."""
