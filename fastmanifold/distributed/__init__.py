"""Fits and maps on Dask arrays. Dask itself is imported only once such an array arrives."""
