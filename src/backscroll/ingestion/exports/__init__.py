"""Parses and imports Telegram Desktop's JSON and HTML exports."""
