"""The language model client, prompt data encoding and token counting."""
