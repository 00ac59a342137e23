"""Postgres: tables, queries and the embedded server."""
