"""Finds machine credentials in text and masks them, in time linear in the length of the text."""
