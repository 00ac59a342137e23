"""The update inbox, task queue, process registry and send log."""
