"""Regression, networks and their optimisers; k-means and independent components."""
