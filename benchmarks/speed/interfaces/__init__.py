"""Times every user-facing operation through the real interfaces, on a chat in a benchmark home."""
