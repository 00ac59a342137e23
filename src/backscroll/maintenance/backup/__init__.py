"""Database backup and restore."""
