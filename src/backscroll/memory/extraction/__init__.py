"""Extracts facts from text, with patterns or a language model."""
