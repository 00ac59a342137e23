"""Installs and runs the embedded Postgres server."""
