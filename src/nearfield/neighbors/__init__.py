"""Nearest-neighbour queries, classification and regression."""
