"""Hides, erases and exports messages and user data."""
