"""The Telegram interface."""
