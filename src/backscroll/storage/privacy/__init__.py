"""Queries that hide, erase and export messages and user data."""
