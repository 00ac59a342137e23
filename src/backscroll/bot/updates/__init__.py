"""Receives Telegram updates, parses and stores them, and turns them into tasks."""
