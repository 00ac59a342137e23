"""Predicts reply links and groups passages into threads."""
