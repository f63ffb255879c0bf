"""Compilation, threads, vector instructions, BLAS bindings, memory limits and progress."""
