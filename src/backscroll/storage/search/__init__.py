"""Read queries for search, browsing and statistics."""
