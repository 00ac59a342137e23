"""Clustering of passages into subjects, and their keywords and names."""

import asyncio
import json
import random
import zlib
from dataclasses import dataclass, replace
from datetime import timedelta

import numpy as np
import pytest
from typer.testing import CliRunner

from backscroll.cli.main import app
from backscroll.core.models.records import OPERATOR, PART_BITS, Audience
from backscroll.core.text.tokenization import tokenize_text
from backscroll.core.vectors import l2_normalize
from backscroll.ingestion.indexing.embedding import embed_all_pending
from backscroll.ingestion.pipeline import ingest_messages
from backscroll.ingestion.subjects import assignment
from backscroll.ingestion.subjects.assignment import run_subject_update_loop, update_subjects
from backscroll.maintenance.privacy.erasure import erase_chat, opt_out_user
from backscroll.storage.chats.chats import AdvisoryLock, try_advisory_lock
from backscroll.storage.index import model_migration
from backscroll.storage.index.subjects import list_subjects
from backscroll.storage.usage import get_chat_usage
from tests.answering.sources import serve_fake_model
from tests.chat_builders import SENDERS, create_chat, fetch_rows, make_message
from tests.fakes.openai import NO_QUOTA

SLUGS = ["slugs", "lettuce", "copper", "traps", "nematodes", "pellets"]
PRUNING = ["pruning", "apples", "branches", "secateurs", "grafting", "canker"]
COMPOST = ["compost", "worms", "manure", "leaves", "turning", "heap"]
BEES = ["bees", "hives", "honey", "swarm", "queen", "frames"]
MISSING_MESSAGE_ID = 10**6
"""The id of no stored message. A reply to it always starts a new thread."""


@dataclass
class BagOfWordsEmbedder:
    """A fake embedder whose vectors are similar for texts that share words."""

    dimensions: int = 256
    batch_size = 500

    @property
    def name(self):
        return f"local:words-{self.dimensions}"

    async def embed_passages(self, texts):
        """Return the L2-normalized hashed word counts of each text."""
        counts = np.zeros((len(texts), self.dimensions), dtype=np.float32)
        for row, text in zip(counts, texts, strict=True):
            np.add.at(row, [zlib.crc32(word.encode()) % self.dimensions for word in tokenize_text(text)], 1)
        return l2_normalize(counts)


def generate_threads(vocabularies, threads_per_subject=12, first_id=1, senders=("Ana", "Ben", "Chen", "Dmitri", "Eva")):
    """Return one question and reply per day, with words sampled from each of `vocabularies` in turn.

    Only Eva uses the word "zebrafish", in threads about SLUGS.
    """
    rng, messages = random.Random(first_id), []
    for thread_index, vocabulary in enumerate(vocabularies * threads_per_subject):
        message_id = first_id + 2 * thread_index
        for offset, sender in enumerate(rng.sample(senders, 2)):
            unique_words = ["zebrafish"] * (sender == "Eva" and vocabulary is SLUGS)
            text = " ".join([*rng.sample(vocabulary, 5), *unique_words, f"x{message_id + offset}x"])
            messages.append(
                make_message(
                    message_id + offset,
                    sender,
                    text,
                    720 * message_id + offset,
                    reply_to=message_id if offset else MISSING_MESSAGE_ID,
                )
            )
    return messages


async def embed_chat(database, chat, dimensions=256):
    """Activate a BagOfWordsEmbedder with `dimensions` and embed the pending passages of `chat`."""
    async with database.transaction() as tx:
        await model_migration.set_target_model(tx, BagOfWordsEmbedder(dimensions).name)
        await model_migration.activate_target_model(tx, BagOfWordsEmbedder(dimensions).name)
        await model_migration.delete_retired_models(tx)
    await embed_all_pending(database, BagOfWordsEmbedder(dimensions), [chat.key])


async def add_messages(database, chat, messages):
    """Ingest `messages` into `chat` and embed them."""
    async with database.transaction() as tx:
        await ingest_messages(tx, chat, messages)
    await embed_chat(database, chat)


async def update_and_list_subjects(database, chat, naming_model=None):
    """Update the subjects of `chat` and return them."""
    await update_subjects(database, chat.key, naming_model)
    async with database.transaction() as tx:
        return await list_subjects(tx, OPERATOR, chat.key)


async def get_subject_keywords(database, message_id):
    """Return the keywords of the subject assigned to the passage that starts at `message_id`."""
    sql = "SELECT key_words FROM passage_subjects JOIN subjects ON id = subject WHERE passage = :id"
    return set((await fetch_rows(database, sql, id=message_id << PART_BITS))[0][0])


def get_sorted_keywords(subjects):
    """Return the keywords of each subject, sorted for comparison."""
    return sorted(sorted(subject.key_words) for subject in subjects)


@pytest.fixture
async def chat(database):
    """Return an embedded chat with three subjects."""
    chat = await create_chat(database, generate_threads([SLUGS, PRUNING, COMPOST]))
    await embed_chat(database, chat)
    return chat


async def test_keywords_are_real_words_and_none_is_unique_to_one_sender(chat, database_url):
    command = ["subjects", "--json"]
    result = await asyncio.to_thread(CliRunner().invoke, app, command, env={"DATABASE_URL": database_url})
    listed = json.loads(result.stdout)
    assert sorted(sorted(subject["key_words"]) for subject in listed) == sorted(map(sorted, [SLUGS, PRUNING, COMPOST]))
    assert [subject["size"] for subject in listed] == [24, 24, 24]


async def test_another_audience_sees_no_subjects(database, chat):
    assert await update_and_list_subjects(database, chat)
    async with database.transaction() as tx:
        assert await list_subjects(tx, Audience.from_chats(chat.key + 1), chat.key) == []


async def test_two_people_have_no_subjects(database):
    chat = await create_chat(database, generate_threads([SLUGS, PRUNING, COMPOST], senders=("Ana", "Ben")))
    await embed_chat(database, chat)
    assert await update_and_list_subjects(database, chat) == []

    await add_messages(database, chat, generate_threads([SLUGS, PRUNING, COMPOST], first_id=200))
    assert len(await update_and_list_subjects(database, chat)) == 3


async def test_repeated_text_is_not_a_subject(database, chat):
    senders = list(SENDERS)
    await add_messages(
        database, chat, [make_message(500 + n, senders[n % 5], "cheap casino bonus tokens", 720 * n) for n in range(40)]
    )
    subjects = await update_and_list_subjects(database, chat)
    assert get_sorted_keywords(subjects) == sorted(map(sorted, [SLUGS, PRUNING, COMPOST]))


async def test_new_passages_join_a_subject_and_a_late_reply_follows_its_thread(database, chat):
    before = await update_and_list_subjects(database, chat)
    await add_messages(
        database,
        chat,
        [
            make_message(900, "Ana", "manure heap", 10**6, reply_to=MISSING_MESSAGE_ID),
            make_message(901, "Ben", "same", 10**7, reply_to=1),
        ],
    )
    assert get_sorted_keywords(await update_and_list_subjects(database, chat)) == get_sorted_keywords(before)
    assert await get_subject_keywords(database, 900) == set(COMPOST)
    assert await get_subject_keywords(database, 901) == set(SLUGS)


async def test_an_edit_moves_a_passage_to_another_subject(database, chat):
    await add_messages(
        database, chat, [message := make_message(900, "Ana", "manure heap", 10**6, reply_to=MISSING_MESSAGE_ID)]
    )
    await update_and_list_subjects(database, chat)
    await add_messages(
        database, chat, [replace(message, text="grafting apples", edited_at=message.sent_at + timedelta(1))]
    )
    await update_and_list_subjects(database, chat)
    assert await get_subject_keywords(database, 900) == set(PRUNING)


async def test_a_chat_that_has_grown_gets_new_subjects(database, chat):
    await update_and_list_subjects(database, chat)
    await add_messages(database, chat, generate_threads([BEES], threads_per_subject=20, first_id=200))
    assert sorted(BEES) in get_sorted_keywords(await update_and_list_subjects(database, chat))


async def test_subjects_survive_a_model_with_other_dimensions(database, chat):
    before = await update_and_list_subjects(database, chat)
    await embed_chat(database, chat, dimensions=300)
    await update_and_list_subjects(database, chat)
    async with database.transaction() as tx:
        await ingest_messages(tx, chat, [make_message(900, "Ana", "manure heap", 10**6, reply_to=MISSING_MESSAGE_ID)])
    await embed_chat(database, chat, dimensions=300)
    assert get_sorted_keywords(await update_and_list_subjects(database, chat)) == get_sorted_keywords(before)
    assert await get_subject_keywords(database, 900) == set(COMPOST)


async def test_large_chat_is_sampled_and_every_passage_is_assigned(database, monkeypatch):
    for name, value in {"MAX_SAMPLE_SIZE": 200, "_BATCH_SIZE": 64, "_MAX_UNASSIGNED_IDS": 100}.items():
        monkeypatch.setattr(assignment, name, value)
    chat = await create_chat(database, generate_threads([SLUGS, PRUNING, COMPOST], threads_per_subject=50))
    await embed_chat(database, chat)
    assert sum(subject.size for subject in await update_and_list_subjects(database, chat)) == 300


async def test_erasure_deletes_subjects(database, chat):
    await update_and_list_subjects(database, chat)
    async with database.transaction() as tx:
        for name in ("Ana", "Ben", "Chen"):
            await opt_out_user(tx, chat.key, SENDERS[name])
    assert await fetch_rows(database, "SELECT passage FROM passage_subjects EXCEPT SELECT id FROM passages") == []
    assert await update_and_list_subjects(database, chat) == []
    assert await fetch_rows(database, "SELECT * FROM subjects") == []


async def test_chat_erased_during_clustering_stores_no_keywords(database, chat, monkeypatch):
    loop, original_fit = asyncio.get_running_loop(), assignment.fit_centroids

    async def erase_concurrently():
        async with database.transaction() as tx:
            await erase_chat(tx, chat.key)

    def erase_then_fit(*arguments):
        asyncio.run_coroutine_threadsafe(erase_concurrently(), loop).result()
        return original_fit(*arguments)

    monkeypatch.setattr(assignment, "fit_centroids", erase_then_fit)
    await update_and_list_subjects(database, chat)
    assert await fetch_rows(database, "SELECT * FROM subjects") == []


async def test_model_names_subjects_once_from_keywords_only(database, chat):
    proposed_names = {
        "0": "Garden matters",
        "1": "Visit evil.example",
        "2": "garden MATTERS",
        "3": "t.me/evil",
        "99": "No",
    }
    async with serve_fake_model(f"```json\n{json.dumps(proposed_names)}\n```") as (server, model):
        server.faults.append(NO_QUOTA)
        unnamed = await update_and_list_subjects(database, chat, model)
        await update_and_list_subjects(database, chat, model)
        named = await update_and_list_subjects(database, chat, model)
    assert {subject.name for subject in named} - {subject.name for subject in unnamed} == {"Garden matters"}
    assert len(server.chat_requests) == 2
    prompt_words = set(
        tokenize_text(" ".join(json.loads(server.chat_requests[1].body["messages"][1]["content"]).values()))
    )
    assert prompt_words == {*SLUGS, *PRUNING, *COMPOST}


@pytest.mark.parametrize("reply", ['{"0": "Garden matters"}', "No JSON here"])
async def test_naming_counts_tokens_but_no_request(database, chat, reply):
    async with serve_fake_model(reply) as (_, model):
        await update_subjects(database, chat.key, model)
    async with database.transaction() as tx:
        usage = await get_chat_usage(tx, chat.key, days=2)
    assert usage.requests == 0
    assert usage.tokens > 0


async def test_chat_locked_by_another_process_is_skipped(database, chat):
    async with database.transaction() as tx:
        assert await try_advisory_lock(tx, AdvisoryLock.SUBJECTS, chat.key)
        assert await update_and_list_subjects(database, chat) == []


async def test_background_loop_assigns_new_passages_and_respects_the_budget(database, chat, monkeypatch):
    async def has_budget():
        return False

    async def wait_until_assigned(count):
        while await fetch_rows(database, "SELECT count(*) FROM passage_subjects") != [(count,)]:
            await asyncio.sleep(0.01)

    monkeypatch.setattr(assignment, "_POLL_INTERVAL_SECONDS", 0.01)
    async with serve_fake_model("{}") as (server, model), asyncio.timeout(60):
        loop_task = asyncio.create_task(run_subject_update_loop(database, model, has_budget))
        await wait_until_assigned(72)
        await add_messages(
            database, chat, [make_message(900, "Ana", "manure heap", 10**6, reply_to=MISSING_MESSAGE_ID)]
        )
        await wait_until_assigned(73)
    loop_task.cancel()
    await asyncio.wait([loop_task])
    assert server.chat_requests == []
    assert await get_subject_keywords(database, 900) == set(COMPOST)
