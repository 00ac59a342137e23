"""Reads the data directory's chats and questions, and writes slices of an export."""

import gzip
import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import ijson

JsonRecord = dict[str, Any]


def read_messages(export: Path) -> Iterator[JsonRecord]:
    """Stream the message records of the JSON file `export`, which may be gzipped."""
    with gzip.open(export) if export.suffix == ".gz" else export.open("rb") as file:
        yield from ijson.items(file, "messages.item", use_float=True)


def write_export(path: Path, title: str, bare_id: int, messages: Iterable[JsonRecord]) -> Path:
    """Atomically write a single-chat export of `messages` to `path` and return `path`."""
    chat = {"name": title, "type": "public_supergroup", "id": bare_id, "messages": list(messages)}
    temporary_path = path.with_suffix(".partial")
    temporary_path.write_text(json.dumps(chat, ensure_ascii=False), encoding="utf-8")
    return temporary_path.replace(path)


def read_questions(data_directory: Path, *chats: str) -> list[JsonRecord]:
    """Return the labelled questions of `chats`."""
    texts = ((data_directory / "questions" / f"{chat}.jsonl").read_text(encoding="utf-8") for chat in chats)
    return [json.loads(line) for text in texts for line in text.splitlines()]
