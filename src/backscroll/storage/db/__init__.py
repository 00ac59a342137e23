"""Connections, transactions, schema migration and bulk copying."""
