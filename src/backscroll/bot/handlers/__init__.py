"""Handlers for commands, buttons and scheduled tasks."""
