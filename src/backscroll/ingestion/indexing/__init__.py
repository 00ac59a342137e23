"""Derives bursts, passages and embeddings from messages."""
