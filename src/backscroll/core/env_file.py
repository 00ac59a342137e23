"""Detects misspelled settings in `.env` and the environment, and exports the proxy variables of `.env`."""

import io
import os
import re
from collections.abc import Collection, Mapping
from difflib import SequenceMatcher

from dotenv import dotenv_values
from dotenv.parser import parse_stream

from backscroll.core.errors import BackscrollError

_PROXY_VARIABLES = ("HTTPS_PROXY", "HTTP_PROXY", "NO_PROXY")
_GENERIC_WORDS = {"API", "BACKSCROLL", "TELEGRAM", "TG"}
_SETTING_BY_ALIAS = {
    "OWNER": "OWNER_IDS",
    "TELEGRAM_TOKEN": "BOT_TOKEN",
    "OPENAI_MODEL": "LLM_MODEL",
    "CO_API_KEY": "COHERE_API_KEY",
}
"""The names that other programs use for these settings."""


def check_env_file(text: str, settings: Collection[str]) -> None:
    """Raise BackscrollError for a line of `text` that is meant for one of `settings` and would be ignored.

    Any other name is ignored: Docker Compose and other programs read the same file.
    """
    for binding in parse_stream(io.StringIO(text)):
        source = binding.original.string
        line_number = binding.original.line + source.removesuffix(source.lstrip()).count("\n")
        name = (binding.key or "").upper()
        if binding.error or (name and not re.fullmatch(r"\w+", name)):
            head = source.partition("=")[0].upper()
            if setting := next((setting for setting in settings if re.search(rf"\b{setting}\b", head)), None):
                raise BackscrollError(f"Line {line_number} of .env cannot be read: write it as {setting}=value.")
        is_unused = binding.value and name not in settings and f"${{{name}" not in text.upper()
        if is_unused and (setting := _match_spelling(name, settings) or _match_words(name, settings)):
            raise BackscrollError(
                f"{binding.key} on line {line_number} of .env is not a setting. Did you mean {setting}?"
            )


def check_environment(environment: Mapping[str, str], unset_settings: Collection[str]) -> None:
    """Raise BackscrollError for a misspelling of one of `unset_settings`: Docker passes `.env` on as variables."""
    for name, value in environment.items():
        if value and (setting := _match_spelling(name.upper(), unset_settings)):
            raise BackscrollError(
                f"{name} in the environment is not a setting. Did you mean {setting}? Rename it, or unset it."
            )


def export_proxy_variables(text: str) -> None:
    """Copy the proxy variables in `text` to the environment, which HTTP clients read, unless already set."""
    for name, value in dotenv_values(stream=io.StringIO(text)).items():
        if value and name.upper() in _PROXY_VARIABLES and not (os.getenv(name.upper()) or os.getenv(name.lower())):
            os.environ[name.upper()] = value


def _match_spelling(name: str, settings: Collection[str]) -> str | None:
    """Return the one of `settings` that `name` differs from by a typo, or None."""
    edit_counts = {setting: _count_edits(name, setting) for setting in settings}
    candidates = (setting for setting, count in edit_counts.items() if count <= (1 if len(setting) < 12 else 2))
    return min(candidates, key=edit_counts.__getitem__, default=None)


def _count_edits(name: str, setting: str) -> int:
    """Return the edit distance between `name` and `setting`, ignoring separators; 0 for a transposition."""
    left, right = (re.sub(r"[-_.]", "", text) for text in (name, setting))
    if sorted(left) == sorted(right):
        return 0
    opcodes = SequenceMatcher(None, left, right).get_opcodes()
    return sum(max(i2 - i1, j2 - j1) for operation, i1, i2, j1, j2 in opcodes if operation != "equal")


def _match_words(name: str, settings: Collection[str]) -> str | None:
    """Return the one of `settings` that `name` shortens, prefixes or stands for, or None."""
    if len(words := _split_words(name)) < 2:
        return _SETTING_BY_ALIAS.get(name) or _SETTING_BY_ALIAS.get(name.removesuffix("S"))
    return _SETTING_BY_ALIAS.get(name) or next(
        (setting for setting in settings if words <= _split_words(setting)), None
    )


def _split_words(name: str) -> set[str]:
    """Return the distinctive words of `name`, in the singular."""
    return {word.removesuffix("S") for word in name.split("_")} - _GENERIC_WORDS
