"""The implementation of each CLI command."""
