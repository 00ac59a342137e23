"""Ranking features, the linear ranker, confidence estimation and ordering rules."""
