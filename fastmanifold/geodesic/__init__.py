"""Shortest paths on a graph."""
