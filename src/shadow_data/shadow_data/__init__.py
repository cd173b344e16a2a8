"""Bags, datasets, photo sets and results: reading, writing and converting."""
