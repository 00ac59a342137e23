"""Local and hosted embedding models."""
