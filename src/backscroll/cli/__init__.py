"""The `backscroll` command, which is also the composition root."""
