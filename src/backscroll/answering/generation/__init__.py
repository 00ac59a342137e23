"""Generates an answer with the language model, and validates its citations and grounding."""
