"""Evaluates answering on labelled questions."""
