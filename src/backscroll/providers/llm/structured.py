"""Requests a JSON object from a language model, and finds it in the reply of a server that ignores the schema."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from typing import Any

import pydantic_core
from pydantic import BaseModel, ValidationError

lazy from backscroll.providers.llm.client import LanguageModel

JsonObject = dict[str, Any]

_OBJECT_START = re.compile(r'\{\s*"')
_MAX_OBJECTS = 100
"""Bounds the parsing time of a reply that exceeds its token limit."""


@dataclass(frozen=True, slots=True)
class StructuredCompletion:
    """A reply, the schema's properties found in it, and its token usage."""

    fields: JsonObject | None
    """Unvalidated. Empty if the reply only echoes the schema; None if it has none of the properties."""
    text: str
    tokens: int

    def validate_fields[Model: BaseModel](self, model_type: type[Model]) -> Model | None:
        """Return `fields` as an instance of `model_type`, or None if they are invalid."""
        try:
            # In strict mode, only JSON input may give an enum by its value.
            return model_type.model_validate_json(pydantic_core.to_json(self.fields))
        except ValidationError:
            return None


async def complete_structured(
    model: LanguageModel,
    system: str,
    user: str,
    *,
    schema: Mapping[str, Any],
    max_tokens: int,
    keep_truncated_string: bool = False,
) -> StructuredCompletion:
    """Ask `model` for an object with the JSON `schema`, none of whose top-level properties may be an object.

    The object may be fenced, surrounded by prose, nested in or preceded by an echo of `schema`, or truncated.
    A truncated string is dropped unless `keep_truncated_string`. Raise ProviderError only if the request fails.
    """
    reply = await model.complete(system, user, max_tokens=max_tokens, schema=schema)
    fields: JsonObject | None = None
    for parsed in _parse_objects(reply.text, keep_truncated_string):
        names = parsed.keys() & schema["properties"].keys()
        # A value that is an object is the property's echoed subschema.
        if names and (fields := {name: parsed[name] for name in names if not isinstance(parsed[name], dict)}):
            break
    return StructuredCompletion(fields, reply.text, reply.tokens)


def build_object_schema(properties: Mapping[str, object]) -> JsonObject:
    """Return the JSON schema of an object with exactly `properties`, as OpenAI's strict mode requires."""
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}


def _parse_objects(text: str, keep_truncated_string: bool) -> Iterator[JsonObject]:
    """Yield the JSON objects in `text`, including nested and truncated ones, in order of their start."""
    for start in islice(_OBJECT_START.finditer(text), _MAX_OBJECTS):
        with suppress(ValueError):
            yield pydantic_core.from_json(
                text[start.start() :], allow_partial="trailing-strings" if keep_truncated_string else True
            )
