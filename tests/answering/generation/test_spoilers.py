"""Spoilers in generated answers."""

from dataclasses import replace

import pytest

from backscroll.answering.generation.spoilers import find_answer_spoilers
from backscroll.answering.generation.writer import generate_answer
from backscroll.core.models.answers import Outcome
from backscroll.core.text.spoilers import encode_spoilers
from tests.answering.sources import make_question, make_source, serve_fake_model

SOURCES = [
    make_source("The finale airs on Sunday"),
    replace(make_source("The thief in the finale is Marisol"), spoilers=encode_spoilers([(27, 34)])),
]


async def generate_with_reply(reply):
    """Return the validated answer for the model's `reply`, or None if it is rejected."""
    async with serve_fake_model(reply) as (_, model):
        return (await generate_answer(model, make_question("What about the finale?"), SOURCES)).answer


@pytest.mark.parametrize("name", ["Marisol", "Марисоль"])
async def test_an_answer_that_takes_a_spoiler_from_an_uncited_source_is_not_used(name):
    assert (await generate_with_reply("The finale airs on Sunday [1]")).outcome == Outcome.WRITTEN
    assert await generate_with_reply(f"The finale with {name} airs on Sunday [1]") is None


async def test_only_the_lines_that_depend_on_a_spoiler_are_hidden():
    answer = await generate_with_reply("The finale airs on Sunday [1]\nThe thief is `Marisol` [2].")
    assert [answer.text[start:end] for start, end in find_answer_spoilers(answer)] == ["The thief is `Marisol` "]
