"""Query planning: the hypothetical answer, inferred filters and follow-up rewriting."""

import json
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from backscroll.answering.planner import plan_query
from backscroll.core.models.answers import Exchange, QuestionFilters
from tests.answering.sources import make_question, serve_fake_model


async def run_planner(reply, question):
    """Plan `question` with a model that returns `reply`; return the plan and the HTTP request."""
    async with serve_fake_model(reply if isinstance(reply, str) else json.dumps(reply)) as (server, model):
        result = await plan_query(model, question, ["сервер", "порт"])
    [request] = server.requests
    return result, request


async def test_one_call_returns_a_hypothetical_answer_and_filters_in_the_askers_time_zone():
    tokyo = ZoneInfo("Asia/Tokyo")
    reply = {"hypothetical": "Порт 80", "person": "Иван", "first_day": "2024-03-01", "last_day": "2024-03-31"}
    result, request = await run_planner(reply, make_question("Что было у Ивана в марте?", time_zone=tokyo))
    assert result.hypothetical_answer == "Порт 80"
    assert result.filters == QuestionFilters(
        "Иван", datetime(2024, 3, 1, tzinfo=tokyo), datetime(2024, 4, 1, tzinfo=tokyo)
    )
    assert result.tokens > 0
    for expected in ("Home servers", "сервер порт", "2024-06-06"):
        assert expected in request.prompt


async def test_only_a_follow_up_is_rewritten_and_earlier_answers_are_not_sent():
    reply = {"standalone": "Which port on Windows?"}
    result, request = await run_planner(
        reply, make_question("and on Windows?", history=(Exchange("Which port?", "confidential"),))
    )
    assert result.standalone_question == "Which port on Windows?"
    assert "Which port?" in request.prompt
    assert "confidential" not in request.prompt
    assert (await run_planner(reply, make_question("Which port?")))[0].standalone_question == "Which port?"


@pytest.mark.parametrize(
    ("reply", "hypothetical"),
    [
        ("Use port 80", "Use port 80"),
        ("Set ${PORT} or {} to 80", "Set ${PORT} or {} to 80"),
        ('Send {"port": 80}', 'Send {"port": 80}'),
        ('Here:\n```json\n{"hypothetical": "Use port 80"}\n```', "Use port 80"),
        ('{"standalone": null, "hypothetical": "Use po', "Use po"),
        ({"type": "object", "properties": {"hypothetical": {"type": "string"}}}, ""),
        ({"hypothetical": ["80"], "person": 5, "topic": "null", "first_day": "soon", "last_day": "9999-12-31"}, ""),
        ({"hypothetical": "80", "person": "Which port?", "topic": "Which port?"}, "80"),
        ({"hypothetical": "80", "person": "John", "first_day": "2024-05-02", "last_day": "2024-05-01"}, "80"),
    ],
)
async def test_malformed_reply_is_parsed_leniently_and_sets_no_filter(reply, hypothetical):
    result, _ = await run_planner(reply, make_question("Which port?"))
    assert (result.standalone_question, result.hypothetical_answer) == ("Which port?", hypothetical)
    assert result.filters == QuestionFilters()
