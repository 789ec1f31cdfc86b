"""Follows CuPy."""
