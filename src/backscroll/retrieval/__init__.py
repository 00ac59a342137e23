"""Hybrid search: retrieves and ranks the candidate passages for a query."""
