"""Queries on chats, groups, messages and users."""
