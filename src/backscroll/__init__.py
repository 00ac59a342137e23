"""Answers questions from a Telegram group's history."""
