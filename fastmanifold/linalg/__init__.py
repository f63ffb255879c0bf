"""Ordering, sparse Cholesky factorisation and eigen-solves."""
