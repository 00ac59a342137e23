"""Prompt templates for the language model."""

from functools import cache
from importlib.resources import files


@cache
def load_prompt(name: str) -> str:
    """Return the text of the prompt file `name`.txt, cached."""
    return (files(__name__) / f"{name}.txt").read_text(encoding="utf-8").strip()
