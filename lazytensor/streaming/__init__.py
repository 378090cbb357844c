"""Tiles and passes, for files past memory and for Dask."""
