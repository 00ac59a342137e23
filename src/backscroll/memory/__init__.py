"""Facts about people, groups and conversations, and their graph."""
