"""Scores of an embedding, and estimates of the dimension and neighbour count to ask for."""
