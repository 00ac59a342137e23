"""Derivation of passages from messages, and incremental indexing."""

import random
from dataclasses import replace
from datetime import timedelta

import pytest

from backscroll.core.models.records import BOT_NUMBERING, ChatKind, MessageRole, make_message_id
from backscroll.core.text.terms import compute_term_weights
from backscroll.ingestion.indexing import indexer
from backscroll.ingestion.indexing.bursts import group_bursts
from backscroll.ingestion.indexing.passages import MAX_PASSAGE_LENGTH, derive_passages
from backscroll.ingestion.pipeline import IngestCounts, ingest_messages, reindex_positions
from backscroll.storage.db.codecs import encode_sparse
from tests.chat_builders import SENDERS, START, create_chat, fetch_rows, make_message


def build_passages(*messages):
    """Return (message ids, text) for each passage derived from `messages`."""
    return [(passage.message_ids, passage.text) for passage in derive_passages(group_bursts(messages)).passages]


def test_short_messages_within_ten_minutes_become_one_passage():
    assert build_passages(
        make_message(1, "Ana", "the pump is broken", 0),
        make_message(2, "Ana", "it leaks at the valve", 9),
        make_message(3, "Ana", "new seals are ordered", 12),
    ) == [((1, 2), "the pump is broken\nit leaks at the valve"), ((3,), "new seals are ordered")]


def test_replies_to_different_messages_are_separate_passages():
    passages = build_passages(
        make_message(5, "Ana", "use compost", reply_to=1), make_message(6, "Ana", "on Fridays", reply_to=2)
    )
    assert [ids for ids, _ in passages] == [(5,), (6,)]


@pytest.mark.parametrize(
    "text",
    ["Hi all!", "thaaanks a lot", "Hola a todos", "Muchas gracias", "Всем привет", "спасибо!", "👍👍", "hahahah", ""],
)
def test_small_talk_is_not_indexed(text):
    assert build_passages(make_message(1, "Ana", text, reply_to=7)) == []


@pytest.mark.parametrize("text", ["no", "Yes!", "Sí", "нет"])
def test_yes_or_no_is_indexed_only_as_an_answer(text):
    assert build_passages(make_message(1, "Ana", "Is the shed open today?"), make_message(2, "Ben", text))[1] == (
        (2,),
        text,
    )
    assert build_passages(make_message(2, "Ben", text, reply_to=1)) == [((2,), text)]
    assert build_passages(make_message(2, "Ben", text)) == []


def test_a_reply_to_a_greeting_leads_to_the_question_after_it():
    derived = derive_passages(
        group_bursts([make_message(1, "Ana", "Hi all"), make_message(2, "Ana", "Where is the key?")])
    )
    assert derived.passages[0].message_ids == (2,)
    assert derived.passage_by_message[1] == derived.passages[0].id


def test_a_long_message_is_split_and_loses_no_word():
    text = " ".join(f"word{number}." for number in range(600))
    parts = build_passages(make_message(1, "Ana", text))
    assert len(parts) > 1
    assert all(ids == (1,) and len(part) <= MAX_PASSAGE_LENGTH for ids, part in parts)
    assert {word for _, part in parts for word in part.split()} == set(text.split())


def test_a_question_to_the_bot_is_no_evidence_and_its_answer_is_not_indexed():
    messages = [
        make_message(1, "Ana", "/ask where is the key?", role=MessageRole.QUESTION_TO_BOT),
        make_message(2, "Ben", "I found nothing about a key", role=MessageRole.UNINDEXED),
        make_message(3, "Chen", "under the blue pot", reply_to=1),
    ]
    passages = derive_passages(group_bursts(messages)).passages
    assert [(passage.message_ids, passage.is_evidence) for passage in passages] == [((1,), False), ((3,), True)]


def generate_messages(rng, message_count):
    """Return `message_count` random messages, with long runs from one sender in the middle third."""
    texts = [
        "thanks",
        "yes",
        "hi",
        "",
        "how do I prune roses?",
        "cut above a bud",
        "Ben, is the hose fixed?",
        "long " * 250,
    ]
    messages, minute, sender = [], 0.0, "Ana"
    for id in range(1, message_count + 1):
        minute += rng.choice([0, 0.2, 1, 1, 4, 11, 200])
        if rng.random() < (0.02 if message_count // 3 < id < 2 * message_count // 3 else 0.5):
            sender = rng.choice(list(SENDERS))
        text = rng.choice(texts) + rng.choice(["", f" item{rng.randrange(40)}"])
        reply_to = rng.randrange(1, id) if id > 1 and rng.random() < 0.2 else None
        messages.append(make_message(id, sender, text, minute, reply_to=reply_to, topic=rng.choice([0] * 9 + [7])))
    return messages


async def snapshot_index(database, chat):
    """Return the sorted rows of each index table for `chat`."""
    queries = [
        "SELECT id, message_ids, sent_at, text, cardinality(terms) FROM passages",
        "SELECT burst, parent, certainty, thanks FROM links",
        "SELECT message, passage FROM placements",
        "SELECT passages FROM term_counts",
        "SELECT passage, digest FROM waiting",
    ]
    return [sorted(await fetch_rows(database, f"{query} WHERE chat = :chat", chat=chat.key)) for query in queries]


@pytest.mark.parametrize("seed", range(4))
async def test_any_order_of_arrivals_edits_and_deletions_gives_the_index_of_a_clean_import(database, seed):
    rng = random.Random(seed)
    final = generate_messages(rng, 700)
    late = rng.sample(final, 12)
    early = [message for message in final if message not in late]
    chat = await create_chat(database, [])
    batches = [early[start : start + 45] for start in range(0, len(early), 45)]
    rng.shuffle(batches)
    edits = {
        message.id: replace(message, text=rng.choice(["ok", "x " * 150]), edited_at=message.sent_at + timedelta(1))
        for message in late[:6]
    }
    deleted = rng.sample(early, 8)
    async with database.transaction() as tx:
        for batch in [*batches, *([message] for message in [*late, *edits.values()])]:
            await ingest_messages(tx, chat, batch)
        await tx.execute("DELETE FROM messages WHERE id = ANY(:ids)", ids=[message.id for message in deleted])
        await reindex_positions(tx, chat.key, [message.position for message in deleted])

    clean_chat = await create_chat(
        database, [edits.get(message.id, message) for message in final if message not in deleted], bare_id=2
    )
    assert await snapshot_index(database, chat) == await snapshot_index(database, clean_chat)


@pytest.mark.parametrize("step", [2, 7, 130])
async def test_small_batches_and_scattered_deletions_match_a_clean_import(database, monkeypatch, step):
    messages = generate_messages(random.Random(step), 800)
    deleted = messages[::step]
    clean_chat = await create_chat(database, [message for message in messages if message not in deleted], bare_id=2)
    monkeypatch.setattr(indexer, "_BURSTS_PER_BATCH", 60)
    monkeypatch.setattr(indexer, "_MAX_PENDING_BATCHES", 2)
    await create_chat(database, messages[300:500:3])
    chat = await create_chat(database, messages)
    async with database.transaction() as tx:
        sql = "DELETE FROM messages WHERE chat = :chat AND id = ANY(:ids)"
        await tx.execute(sql, chat=chat.key, ids=[message.id for message in deleted])
        await reindex_positions(tx, chat.key, [message.position for message in deleted])
    assert await snapshot_index(database, chat) == await snapshot_index(database, clean_chat)


async def test_passage_is_stored_with_its_term_weights(database):
    text = "Rosas y más rosas 🌹"
    chat = await create_chat(database, [replace(make_message(1, "Ana", text, minute=0.5), sender_id=None)])
    [weights] = compute_term_weights(chat.key, [text])
    assert await fetch_rows(database, "SELECT text, sent_at, sender_id, terms, weights FROM passages") == [
        (text, START + timedelta(seconds=30), None, list(weights), encode_sparse(weights))
    ]


async def test_new_message_touches_only_its_reindex_window(database, monkeypatch):
    chat = await create_chat(
        database, [make_message(id, ["Ana", "Ben"][id % 2], f"note {id}") for id in range(1, 1001)]
    )
    window_sizes = []
    monkeypatch.setattr(
        indexer,
        "derive_passages",
        lambda bursts, start: window_sizes.append(len(bursts)) or derive_passages(bursts, start),
    )
    before = set(await fetch_rows(database, "SELECT id, CAST(xmin AS text) FROM passages"))
    await create_chat(database, [make_message(1001, "Chen", "one more")], bare_id=-chat.telegram_id - 10**12)
    assert len(set(await fetch_rows(database, "SELECT id, CAST(xmin AS text) FROM passages")) ^ before) == 1
    assert max(window_sizes) < 150


async def test_an_older_version_never_undoes_an_edit(database):
    original = make_message(1, "Ana", "meet at five")
    chat = await create_chat(database, [original])
    async with database.transaction() as tx:
        edited = replace(original, text="meet at six", edited_at=START + timedelta(hours=1))
        assert await ingest_messages(tx, chat, [edited]) == IngestCounts(updated=1)
        assert await ingest_messages(tx, chat, [original]) == IngestCounts(unchanged=1)
    assert await fetch_rows(database, "SELECT text FROM passages") == [("meet at six",)]


async def test_tombstones_block_messages_under_any_numbering(database):
    chat = await create_chat(database, [], kind=ChatKind.BASIC_GROUP)
    erased = make_message(make_message_id(9, BOT_NUMBERING), "Ben", "secret", minute=2)
    async with database.transaction() as tx:
        await tx.execute("INSERT INTO sender_tombstones VALUES (:chat, :id)", chat=chat.key, id=SENDERS["Ana"])
        await tx.execute(
            "INSERT INTO message_tombstones VALUES (:chat, :id, :sender, :at)",
            chat=chat.key,
            id=erased.id,
            sender=erased.sender_id,
            at=erased.sent_at,
        )
        exported = [
            make_message(make_message_id(id, 2), sender, "words", minute=id)
            for id, sender in enumerate(["Ana", "Ben", "Ben"])
        ]
        assert await ingest_messages(tx, chat, [*exported, erased]) == IngestCounts(new=1, erased=3)
