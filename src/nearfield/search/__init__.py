"""Exact neighbour search behind one `Index`."""
