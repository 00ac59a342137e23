"""Structured completions from servers that ignore the schema."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from backscroll.providers.llm.structured import build_object_schema, complete_structured
from tests.answering.sources import serve_fake_model

SCHEMA = build_object_schema({"city": {"type": "string"}, "floors": {"type": "array", "items": {"type": "integer"}}})
FIELDS = {"city": "Lima", "floors": [1, 2]}
REPLY_TEMPLATES = [
    "REPLY",
    "```json\nREPLY\n```",
    'For ${CITY} and {"port": 80}: REPLY. Anything else {}?',
    'Perhaps {"city": "Quito"}? No.\n</think>\n\nREPLY',
    '<think>{"city": "Quito"}</think>REPLY',
    f"{json.dumps(SCHEMA)}\nREPLY",
    '{"type": "object", "properties": REPLY, "required": ["city"]}',
]


async def request_object(reply, **options):
    """Return the structured completion from a server that sends `reply`."""
    async with serve_fake_model(reply) as (_, model):
        return await complete_structured(model, "Be brief.", "Where?", schema=SCHEMA, max_tokens=1000, **options)


@pytest.mark.parametrize("template", REPLY_TEMPLATES)
async def test_object_is_found_in_each_reply_format(template):
    assert (await request_object(template.replace("REPLY", json.dumps(FIELDS, indent=1)))).fields == FIELDS


@settings(derandomize=True, max_examples=20, deadline=None)
@given(
    st.lists(st.sampled_from(["{", "}", '"', "\\", "\n", "```", '{"city": "Quito"}', "é"])).map("".join),
    st.sampled_from(REPLY_TEMPLATES),
)
async def test_json_syntax_inside_a_string_is_preserved(city, template):
    assert (await request_object(template.replace("REPLY", json.dumps({"city": city})))).fields == {"city": city}


@pytest.mark.parametrize(
    ("reply", "expected_fields"),
    [(json.dumps(SCHEMA), {}), ("In Lima.", None), ('{"town": "Lima"}', None), ('{"a":' * 500, None)],
    ids=["schema", "prose", "other keys", "deep nesting"],
)
async def test_unusable_reply_keeps_its_token_count(reply, expected_fields):
    completion = await request_object(reply)
    assert (completion.fields, completion.text) == (expected_fields, reply)
    assert completion.tokens > len(reply) // 4


async def test_truncated_string_is_kept_only_on_request():
    reply = '{"floors": [1], "city": "Li'
    assert (await request_object(reply)).fields == {"floors": [1]}
    assert (await request_object(reply, keep_truncated_string=True)).fields == {"floors": [1], "city": "Li"}
