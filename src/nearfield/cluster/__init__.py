"""Clustering by density and by centres."""
