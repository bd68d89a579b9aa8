"""Recommenders by matrix factorization."""
