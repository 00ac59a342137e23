"""Clusters threads into subjects, and names them."""
