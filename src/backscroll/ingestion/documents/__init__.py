"""Converts files and web pages to passages: documents that admins add and attachments that members post."""
