"""Writes the search index: passages, terms, vectors and subjects."""
