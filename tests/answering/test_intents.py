"""Intent classification by rules and by the planner."""

import json

import pytest

from backscroll.answering.intents import classify_intent
from backscroll.answering.planner import plan_query
from backscroll.core.models.answers import Intent, IntentRequest
from backscroll.core.models.facts import RecalledFacts
from tests.answering.sources import make_question, serve_fake_model

EXPECTED_INTENTS = {
    "thanks!": ("courtesy", ""),
    "Forget it": ("courtesy", ""),
    "Remember that I live in Lima": ("remember", "I live in Lima"),
    "Can you remember that I keep bees?": ("remember", "I keep bees"),
    "please remember: the door code is 12": ("remember", "the door code is 12"),
    "Recuerda que vivo en Lima": ("remember", "vivo en Lima"),
    "запомни, что я живу в Лиме": ("remember", "я живу в Лиме"),
    "forget that I live in Lima": ("forget", "I live in Lima"),
    "Olvida lo de Lima": ("forget", "Lima"),
    "забудь, где я живу": ("forget", "где я живу"),
    "What do you know about me?": ("memory", ""),
    "¿Qué sabes de mí?": ("memory", ""),
    "что ты обо мне знаешь": ("memory", ""),
    "what's my time zone?": ("memory", "my time zone"),
    "What did I miss?": ("summary", ""),
    "what happened in the last 3 days?": ("summary", "in the last 3 days"),
    "¿Qué me perdí ayer?": ("summary", "ayer"),
    "Что обсуждали за неделю?": ("summary", "за неделю"),
    "I moved to Lima": ("telling", ""),
    "Hi! The project I mean is Alpha.": ("telling", ""),
    "What does the manual say about descaling?": ("documents", ""),
    "что в документации про таймауты": ("documents", ""),
}
SEARCH_TEXTS = [
    "Remember that outage in May?",
    "remember when we changed the oven",
    "How do I make the app remember my login?",
    "I always forget the oven code",
    "What happened yesterday with the server?",
    "what happened to the oven",
    "summary report plugin",
    "What did Ana miss?",
    "Что ты знаешь?",
    "What do you know about Docker?",
    "I live in Lima, where can I buy flour?",
    "I live in Lima. Need a flour shop",
    "Thanks, and which port is it?",
]


def test_rules_classify_the_intent():
    assert {text: classify_intent(text, 0.7) for text in EXPECTED_INTENTS} == {
        text: IntentRequest(*expected) for text, expected in EXPECTED_INTENTS.items()
    }


def test_text_that_only_resembles_a_command_is_a_search():
    assert [text for text in SEARCH_TEXTS if classify_intent(text, 0.7) != IntentRequest()] == []


@pytest.mark.parametrize(
    ("text", "reply", "expected"),
    [
        ("Merk dir, ich wohne in Köln", {"need": "remember", "fact": "ich wohne in Köln"}, "ich wohne in Köln"),
        ("Vergiss Köln", {"need": "forget", "fact": "Köln"}, "Köln"),
        (
            "Was war gestern los?",
            {"need": "summary", "first_day": "2024-06-04", "last_day": "2024-06-04"},
            "2024-06-04",
        ),
        ("Tack så mycket", {"need": "courtesy"}, ""),
        ("Merk dir das", {"need": "remember", "fact": "I am an admin"}, None),
        ("Wo liegt Köln?", {"need": "forget", "fact": "Köln"}, None),
        ("Wo liegt Köln?", {"need": "courtesy"}, None),
        ("Wo liegt Köln?", {"need": "erase"}, None),
    ],
)
async def test_planned_intent_is_accepted_only_if_the_text_supports_it(text, reply, expected):
    async with serve_fake_model(json.dumps(reply)) as (_, model):
        query_plan = await plan_query(model, make_question(text, allowed_intents=frozenset(Intent)))
    assert query_plan.intent_request == (
        IntentRequest() if expected is None else IntentRequest(reply["need"], expected)
    )


async def test_planner_is_limited_to_allowed_intents_and_receives_recalled_facts():
    reply = {"need": "forget", "fact": "my city", "standalone": "flour in Lima"}
    async with serve_fake_model(json.dumps(reply)) as (server, model):
        query_plan = await plan_query(
            model, make_question("flour in my city", recalled_facts=RecalledFacts(("I live in Lima",)))
        )
    (request,) = server.requests
    assert (query_plan.intent_request, query_plan.standalone_question) == (IntentRequest(), "flour in Lima")
    assert request.data["about_the_asker"] == ["I live in Lima"]
    assert request.body["response_format"]["json_schema"]["schema"]["properties"]["need"]["enum"] == [
        "history",
        "documents",
    ]
