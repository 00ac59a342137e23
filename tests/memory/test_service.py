"""Storing, replacing, expiring and recalling facts."""

import asyncio
import json
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest

from backscroll.core.models.facts import FactOwner, RecalledFacts
from backscroll.core.settings import Settings
from backscroll.memory.service import ConversationTurn, FactRejectedError
from backscroll.memory.store import delete_expired_facts
from backscroll.storage.facts import lock_user
from tests.answering.sources import serve_fake_model
from tests.chat_builders import create_chat, fetch_rows
from tests.fakes.openai import SERVER_ERROR

ANA = FactOwner.for_user(1)


def make_turn(user_id=1, seconds_ago=0, **location):
    """Return a ConversationTurn of `user_id` that was sent `seconds_ago`."""
    return ConversationTurn(user_id, datetime.now(UTC) - timedelta(seconds=seconds_ago), **location)


async def get_fact_texts(memory, owner=ANA):
    """Return the sorted texts of the facts of `owner`."""
    return sorted(fact.text for fact in await memory.list_facts(owner))


async def backdate_facts(memory, interval):
    """Move `renewed_at` of every fact back by the SQL `interval`."""
    await fetch_rows(memory.database, f"UPDATE facts SET renewed_at = renewed_at - interval '{interval}' RETURNING id")


def make_model_fact(text, target, relation="lives_in", **overrides):
    """Return a fact with one triple, in the JSON form that the extraction model returns."""
    triple = {"source": "I", "source_type": "person", "relation": relation, "target": target, "target_type": "place"}
    fact = {"text": text, "scope": "person", "confidence": 0.9, "adds": False}
    return fact | {"triples": [triple | {"negated": False}]} | overrides


DUPLICATES = [
    ("I live in Lima", "i LIVE in lima!!"),
    ("I live in Lima", "I'm based in Lima"),
    ("Я живу в Лиме", "я живу в Лиме."),
    ("I don't drink coffee", "I do not drink coffee"),
    ("The bakers meet on Fridays", "On Friday the bakers meet"),
]
PERSONAL_UPDATES = [
    ("I am 30 years old", "I'm 31 years old"),
    ("I live in Quito", "I moved to Lima"),
    ("Vivo en Quito", "Me mudé a Lima"),
    ("Я живу в Москве", "Я переехал в Казань"),
    ("I live in Quito", "Я переехал в Казань"),
    ("I use Vim", "I no longer use Vim"),
    ("I use Vim", "I switched from Vim to Helix"),
    ("I love olives", "I hate olives"),
    ("I prefer short answers", "I prefer detailed answers"),
]
CONTRADICTIONS = [
    ("Project Alpha runs on Zeus", "Alpha runs on Hermes"),
    ("I drink coffee", "I don't drink coffee"),
    ("my favourite colour is green", "My favourite colour is red"),
    ("we use PostgreSQL 16", "We use PostgreSQL 17"),
    ("The meetup is on Friday", "The meetup moved to Saturday"),
    ("The team name is basil", "The team name is thyme"),
    ("Support closes at 18", "Support closes at 20"),
    ("Встреча в пятницу", "Встреча теперь в субботу"),
    ("The call is on Tuesdays at 18:00", "The call is on Thursdays at 09:00 for Asia"),
    ("Admin - A", "Admin - B"),
    ("Open port 9735", "Open port 8333"),
    ("Ann pays Ben", "Ben pays Ann"),
    ("Админ — Вера", "Админ — Олег"),
    ("La reunión es el martes", "La reunión es el jueves"),
    ("I live in Quito and I keep bees", "I moved to Lima"),
    ("I live in Quito, second floor above the old bakery", "I moved to Lima"),
]
ADDITIONS = [
    ("I speak English", "I also speak French"),
    ("I speak English", "I speak French"),
    ("I work at Acme", "I also work at Initech"),
    ("I like cats", "I like bats"),
    ("I use C++", "I use C#"),
    ("I live in Lima", "I'm from Quito"),
    ("I live in Lima", "I don't live in Quito"),
    ("I prefer tea", "I prefer short answers"),
    ("we use PostgreSQL 16", "we use Redis"),
    ("The meetup is on Friday", "The meetup is free"),
    ("The meetup is on Friday", "The meetup is in Room 4"),
    ("Alpha is fast", "Alpha is open source"),
    ("Room 4 has a beamer", "Room 5 has a beamer"),
    ("Plan A is cheap", "Plan B is cheap"),
]


async def add_fact_pairs(memory, pairs, owner=ANA):
    """Return, for each pair, the texts that the second superseded, those offered for replacement, and those stored."""
    results = {}
    for first, second in pairs:
        await memory.delete_facts(owner)
        await memory.add_fact(owner, first)
        result = await memory.add_fact(owner, second)
        superseded, similar = ([fact.text for fact in facts] for facts in (result.fact.superseded, result.similar))
        results[first, second] = superseded, similar, await get_fact_texts(memory, owner)
    return results


async def test_a_persons_update_supersedes_the_old_fact(memory):
    expected = {(old, new): ([old], [], [new]) for old, new in PERSONAL_UPDATES}
    assert await add_fact_pairs(memory, PERSONAL_UPDATES) == expected


async def test_any_other_similar_manual_fact_stays_and_is_offered_for_replacement(memory):
    pairs = DUPLICATES + CONTRADICTIONS
    assert await add_fact_pairs(memory, pairs) == {(old, new): ([], [old], sorted([old, new])) for old, new in pairs}


async def test_a_note_never_changes_another(memory):
    group = FactOwner.for_group((await create_chat(memory.database, [])).key)
    pairs = DUPLICATES + CONTRADICTIONS + PERSONAL_UPDATES
    expected = {(old, new): ([], [old], sorted([old, new])) for old, new in pairs}
    assert await add_fact_pairs(memory, pairs, group) == expected


async def test_an_addition_replaces_nothing(memory):
    assert await add_fact_pairs(memory, ADDITIONS) == {pair: ([], [], sorted(pair)) for pair in ADDITIONS}


async def test_an_identical_note_is_renewed_with_its_author_and_without_the_old_expiry(memory):
    group = FactOwner.for_group((await create_chat(memory.database, [])).key)
    await memory.add_fact(group, "The hall is closed for 3d", author_id=1)
    assert not (await memory.add_fact(group, "The hall is closed", author_id=2)).is_new
    assert [(note.author, note.lifetime) for note in await memory.list_facts(group)] == [(1, None)]


async def test_a_temporary_fact_supersedes_nothing(memory):
    await memory.add_fact(ANA, "I live in Quito")
    await memory.add_fact(ANA, "I live in Rome for 30d")
    await backdate_facts(memory, "31 days")
    await delete_expired_facts(memory.database)
    assert await get_fact_texts(memory) == ["I live in Quito"]


async def test_updates_are_undone_one_by_one_up_to_the_depth_limit(memory):
    for version in range(1, 14):
        await memory.add_fact(ANA, f"I use Debian {version}")
    assert (await memory.recall_facts(make_turn(), "Debian")).user_facts == ("I use Debian 13",)
    restored = []
    while facts := await memory.restore_superseded(ANA, (await memory.list_facts(ANA))[0].id):
        restored += [fact.text for fact in facts]
    assert restored == [f"I use Debian {version}" for version in range(12, 2, -1)]
    assert await fetch_rows(memory.database, "SELECT target FROM triples") == [("Debian 3",)]


async def test_a_superseded_fact_is_deleted_when_its_successor_expires(memory):
    for text in ("I live in Quito", "I moved to Lima", "I moved to Lima for 3d"):
        await memory.add_fact(ANA, text)
    await backdate_facts(memory, "4 days")
    await delete_expired_facts(memory.database)
    assert await fetch_rows(memory.database, "SELECT text FROM facts") == []


async def test_eviction_skips_an_automatic_fact_that_superseded_a_manual_one(memory):
    memory = replace(memory, settings=Settings(_env_file=None, facts_per_person=2))
    await memory.add_fact(ANA, "I live in Quito")
    for text in ("I moved to Lima", "I like jazz", "I like chess"):
        await memory.extract_and_store_facts(make_turn(), text, None)
    assert [(fact.text, len(fact.history)) for fact in await memory.list_facts(ANA)] == [
        ("I like chess", 0),
        ("I moved to Lima", 1),
    ]


async def test_an_extraction_that_finishes_late_does_not_undo_a_newer_fact(memory):
    await memory.extract_and_store_facts(make_turn(), "I moved to Lima", None)
    assert await memory.extract_and_store_facts(make_turn(seconds_ago=5), "I live in Quito", None) == ([], 0)
    assert await get_fact_texts(memory) == ["I moved to Lima"]


async def test_fact_expires_after_its_lifetime_and_renewal_resets_it(memory):
    await memory.add_fact(ANA, "I live in Rome for 30d")
    await backdate_facts(memory, "20 days")
    await memory.extract_and_store_facts(make_turn(), "i live in rome", None)
    await backdate_facts(memory, "20 days")
    (fact,) = await memory.list_facts(ANA)
    assert (fact.text, fact.is_manual, fact.confidence) == ("I live in Rome", True, 0.99)

    await backdate_facts(memory, "11 days")
    assert await memory.recall_facts(make_turn(), "Rome") == RecalledFacts()
    await delete_expired_facts(memory.database)
    assert await fetch_rows(memory.database, "SELECT text FROM facts UNION SELECT target FROM triples") == []


async def test_full_memory_evicts_the_oldest_automatic_fact_and_never_a_manual_one(memory):
    memory = replace(memory, settings=Settings(_env_file=None, facts_per_person=3))
    await memory.add_fact(ANA, "I keep bees")
    for text in ("I like jazz", "I like chess", "I like hiking"):
        await memory.extract_and_store_facts(make_turn(), text, None)
    assert await get_fact_texts(memory) == ["I keep bees", "I like chess", "I like hiking"]

    await memory.add_fact(ANA, "I row")
    await memory.add_fact(ANA, "I knit")
    with pytest.raises(FactRejectedError, match="room for 3"):
        await memory.add_fact(ANA, "I juggle")
    await memory.extract_and_store_facts(make_turn(), "I like jazz", None)
    assert await get_fact_texts(memory) == ["I keep bees", "I knit", "I row"]


async def test_per_turn_and_per_fact_limits_are_enforced(memory):
    results, _ = await memory.extract_and_store_facts(
        make_turn(), "I speak Danish, Greek, Czech, Thai, Dutch, Polish and Welsh", None
    )
    assert len(results) == 5
    await memory.add_fact(ANA, f"{'ab ' * 99}abc for 3d")
    for text, expected_error in (
        ("ab " * 101, "300 characters"),
        ("?!", "nothing to"),
        ("my password is x", "Passwords"),
    ):
        with pytest.raises(FactRejectedError, match=expected_error):
            await memory.add_fact(ANA, text)


async def test_a_persons_facts_reach_a_group_only_once_they_allow_it(memory):
    await memory.extract_and_store_facts(make_turn(chat_key=7), "I live in Lima", None)
    assert (await memory.recall_facts(make_turn(), "Where?")).user_facts == ("I live in Lima",)
    assert (
        await memory.recall_facts(make_turn(chat_key=7), "Lima")
        == await memory.recall_facts(make_turn(user_id=2), "Lima")
        == RecalledFacts()
    )
    await memory.update_preferences(1, shares=True)
    assert (await memory.recall_facts(make_turn(chat_key=8), "Where?")).user_facts == ("I live in Lima",)


async def test_conversation_facts_are_scoped_to_one_user_and_topic_until_idle_timeout(memory):
    location = {"chat_key": 7, "topic": 3}
    for project in ("Beta", "Alpha"):
        await memory.extract_and_store_facts(make_turn(**location), f"The project I mean is {project}", None)
    for other_turn in (make_turn(), make_turn(chat_key=7), make_turn(chat_key=8, topic=3), make_turn(2, **location)):
        assert await memory.recall_facts(other_turn, "When?") == RecalledFacts()
    for _ in range(2):
        await backdate_facts(memory, "20 minutes")
        assert await memory.recall_facts(make_turn(**location), "When?") == RecalledFacts(
            (), ("The project I mean is Alpha",), ("Alpha",)
        )
    await backdate_facts(memory, "31 minutes")
    assert await memory.recall_facts(make_turn(**location), "When?") == RecalledFacts()


async def test_facts_adjacent_to_entities_in_the_question_rank_first(memory):
    await memory.add_fact(ANA, "Hermes is in Frankfurt")
    await memory.add_fact(ANA, "Alpha runs on Hermes")
    for number in range(14):
        await memory.add_fact(ANA, f"hobby{number} pleases me")
    recalled = await memory.recall_facts(make_turn(), "Is alpha up?")
    assert recalled.user_facts[:2] == ("Alpha runs on Hermes", "Hermes is in Frankfurt")
    assert len(recalled.user_facts) == 12


async def test_recall_returns_nothing_on_timeout_or_error(memory):
    await memory.add_fact(ANA, "I keep bees")
    async with memory.database.transaction() as tx:
        await tx.execute("LOCK facts")
        assert await memory.recall_facts(make_turn(), "bees") == RecalledFacts()
    async with memory.database.transaction() as tx:
        await tx.execute("INSERT INTO triples SELECT id, 0, 'I', 'damaged', '', '', '', false FROM facts")
    assert await memory.recall_facts(make_turn(), "bees") == RecalledFacts()


async def test_forgetting_or_disabling_during_extraction_discards_its_facts(memory):
    earlier_turn = make_turn()
    await memory.delete_facts(ANA)
    assert await memory.extract_and_store_facts(earlier_turn, "I live in Lima", None) == ([], 0)

    async with memory.database.transaction() as tx:
        await lock_user(tx, 1)
        extraction_task = asyncio.create_task(memory.extract_and_store_facts(make_turn(), "I live in Lima", None))
        while not await fetch_rows(memory.database, "SELECT 1 FROM pg_locks WHERE NOT granted"):
            await asyncio.sleep(0.01)
        await tx.execute("UPDATE memory_choices SET extracts = false")
    assert await extraction_task == ([], 0)


async def test_one_model_call_extracts_facts_and_receives_only_the_users_statements(memory):
    await memory.add_fact(ANA, "I live in Quito")
    await memory.add_fact(ANA, "I keep bees")
    reply = {"facts": [make_model_fact("Ich wohne jetzt in Lima", "Lima")]}
    async with serve_fake_model(json.dumps(reply)) as (server, model):
        _, tokens = await memory.extract_and_store_facts(
            make_turn(), "Ich wohne jetzt in Lima. My pin is 1234. Wo gibt es Mehl?", model
        )
        for factless_text in ("Where is the flour?", "thanks!", "flour shop"):
            await memory.extract_and_store_facts(make_turn(), factless_text, model)
    (request,) = server.requests
    assert request.data == {"sentences": ["Ich wohne jetzt in Lima."]}
    assert "bees" not in request.prompt
    assert 0 < tokens < 600
    assert await get_fact_texts(memory) == ["I keep bees", "Ich wohne jetzt in Lima"]


async def test_reply_with_any_schema_violation_is_discarded(memory):
    # The patterns do not cover German, so only the model can extract this fact.
    text = "Ich wohne in Lima"
    valid = make_model_fact(text, "Lima")
    invalid_facts = [
        valid | {"confidence": "0.9"},
        valid | {"confidence": 7},
        valid | {"why": ""},
        {"text": text},
        make_model_fact(text, "Lima", "haunts"),
    ]
    replies = [json.dumps({"facts": [valid, invalid]}) for invalid in invalid_facts]
    replies += [json.dumps([valid]), json.dumps({"facts": [valid]})[:60]]
    async with serve_fake_model(f"```json\n{json.dumps({'facts': [valid]})}\n```") as (server, model):
        server.replies.extend(replies)
        for _ in replies:
            await memory.extract_and_store_facts(make_turn(), text, model)
        assert (len(server.requests), await get_fact_texts(memory)) == (len(replies), [])
        await memory.extract_and_store_facts(make_turn(), text, model)
    assert await get_fact_texts(memory) == [text]


async def test_echoed_schema_falls_back_to_patterns_and_its_tokens_are_counted(memory):
    async with serve_fake_model("") as (server, model):
        server.reply = lambda request: json.dumps(request.body["response_format"]["json_schema"]["schema"])
        _, tokens = await memory.extract_and_store_facts(make_turn(), "I live in Lima", model)
    assert tokens > 0
    assert await get_fact_texts(memory) == ["I live in Lima"]


async def test_prompt_echoes_ungrounded_and_low_confidence_facts_are_rejected(memory):
    invalid_facts = [
        make_model_fact("The project I mean is Alpha", "Alpha"),
        make_model_fact("You note lasting facts about a person", "person"),
        make_model_fact("I live in Paris", "Paris"),
        make_model_fact("I live in Lima and have asthma", "Lima"),
        make_model_fact("I live in Lima", "Lima", confidence=0.4),
    ]
    async with serve_fake_model(json.dumps({"facts": invalid_facts})) as (_, model):
        assert (await memory.extract_and_store_facts(make_turn(), "I live in Lima and mean it", model))[0] == []


async def test_extraction_falls_back_to_patterns_if_the_model_is_unavailable(memory):
    async with serve_fake_model("") as (server, model):
        server.outage = SERVER_ERROR
        await memory.extract_and_store_facts(make_turn(), "I live in Lima", model)
    assert await get_fact_texts(memory) == ["I live in Lima"]


async def test_forgetting_a_note_deletes_its_passage_triples_and_links(memory):
    group = FactOwner.for_group((await create_chat(memory.database, [])).key)
    result = await memory.add_fact(group, "Alpha runs on Hermes", question_message_id=5)
    row_counts_sql = (
        "SELECT (SELECT count(*) FROM passages), (SELECT count(*) FROM triples), (SELECT count(*) FROM links)"
    )
    assert await memory.delete_facts(ANA, [result.fact.id]) == 0
    assert await fetch_rows(memory.database, row_counts_sql) == [(1, 1, 1)]
    assert await memory.delete_facts(group, [result.fact.id]) == 1
    assert await fetch_rows(memory.database, row_counts_sql) == [(0, 0, 0)]
