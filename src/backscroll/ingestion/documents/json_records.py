"""Parses JSON and JSON Lines into sections by array element."""

import json
from collections.abc import Iterator
from typing import Any

from backscroll.ingestion.documents.sections import (
    DocumentContent,
    DocumentErrorCode,
    DocumentSection,
    UnreadableDocumentError,
    collect_within_limit,
)

_TITLE_FIELDS = ("title", "name", "question", "q", "label", "sku", "id")


def parse_json(text: str) -> DocumentContent:
    """Return the sections of the JSON `text`. Raise UnreadableDocumentError if invalid or a Telegram export."""
    content = _load_json(text)
    if isinstance(content, dict) and (
        content.keys() >= {"type", "id", "messages"} or content.keys() >= {"about", "chats"}
    ):
        # As a document it would bypass opt-outs and expose personal chats to the group.
        raise UnreadableDocumentError("is a Telegram export: import it instead", DocumentErrorCode.EXPORT)
    return DocumentContent(collect_within_limit(_split_sections(content)))


def parse_json_lines(text: str) -> DocumentContent:
    """Return one section per non-empty line of the JSON Lines `text`."""
    lines = enumerate(text.split("\n"))
    values = collect_within_limit(_load_json(line, line_index) for line_index, line in lines if line.strip())
    return DocumentContent(collect_within_limit(_split_sections(values)))


def _load_json(text: str, line_offset: int = 0) -> Any:
    """Return the value of `text`, with numbers as strings. An error's line number is shifted by `line_offset`."""
    try:
        # Numbers stay as they are written: a price of 12.50, a code of thirty digits.
        return json.loads(text, parse_float=str, parse_int=str, strict=False)
    except json.JSONDecodeError as error:
        line_number = line_offset + error.lineno
        reason = f"is not valid JSON at line {line_number}, column {error.colno} ({error.msg.removesuffix(' at')})"
        raise UnreadableDocumentError(reason, DocumentErrorCode.JSON, line_number) from None


def _split_sections(value: Any, keys: tuple[str, ...] = ()) -> Iterator[DocumentSection]:
    """Yield a section per array element or flat object in `value`, with the path `keys` as headings."""
    if isinstance(value, list):
        for position, element in enumerate(value, 1):
            name = _get_element_title(element)
            yield DocumentSection(
                "\n".join(_flatten_to_lines(element)), (*keys, name) if name else keys, None, None if name else position
            )
    elif isinstance(value, dict) and not (keys and _is_flat_record(value)):
        for key, child in value.items():
            yield from _split_sections(child, (*keys, key))
    else:
        yield DocumentSection("\n".join(_flatten_to_lines(value)), keys)


def _is_flat_record(fields: dict[str, Any]) -> bool:
    """Return whether `fields` is a single record: all its values are scalars or lists of scalars."""
    return all(map(_is_scalar_or_scalar_list, fields.values()))


def _is_scalar_or_scalar_list(value: Any) -> bool:
    """Return whether `value` is a scalar or a list of scalars."""
    return not any(isinstance(item, dict | list) for item in (value if isinstance(value, list) else [value]))


def _get_element_title(element: Any) -> str:
    """Return the first string among the `_TITLE_FIELDS` of `element`, or ""."""
    fields = {key.casefold(): value for key, value in element.items()} if isinstance(element, dict) else {}
    return next((name.strip() for field in _TITLE_FIELDS if isinstance(name := fields.get(field), str)), "")


def _flatten_to_lines(value: Any, path: str = "") -> Iterator[str]:
    """Yield a "path: value" line for each non-empty leaf of `value`."""
    if isinstance(value, dict):
        for key, child in value.items():
            yield from _flatten_to_lines(child, f"{path} {key}".lstrip())
    elif not _is_scalar_or_scalar_list(value):
        for child in value:
            yield from _flatten_to_lines(child, path)
    else:
        values = value if isinstance(value, list) else [value]
        if text := ", ".join(
            item if isinstance(item, str) else json.dumps(item) for item in values if item is not None
        ):
            yield f"{path}: {text}" if path else text
