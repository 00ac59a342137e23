"""Maintenance: backups, erasure, retention and chat upgrades."""
