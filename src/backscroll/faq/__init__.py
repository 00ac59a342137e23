"""Clusters the questions that a chat asks repeatedly."""
