"""Local and hosted rerankers."""
