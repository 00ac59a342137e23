"""Validates cited messages with Telegram, and handles those that were deleted."""
