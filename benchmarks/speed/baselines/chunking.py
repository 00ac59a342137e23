"""Conventional chat chunking: bursts, joined into reply threads, split into chunks of 1,000 characters."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import accumulate
from typing import Any

from langchain_text_splitters import RecursiveCharacterTextSplitter

from benchmarks.speed.baselines.units import IndexItem

_MAX_BURST_GAP_SECONDS = 300


def split_into_chunks(messages: Sequence[dict[str, Any]]) -> list[IndexItem]:
    """Return the overlapping chunks of each thread of `messages`, with the ids of the messages that they cover."""
    splitter = RecursiveCharacterTextSplitter(chunk_size=1000, chunk_overlap=100, add_start_index=True)
    chunks = []
    for thread in _group_into_threads(messages):
        lines = [f"{message['text']}\n" for message in thread]
        ends = list(accumulate(map(len, lines)))
        for chunk in splitter.create_documents(["".join(lines)]):
            start = chunk.metadata["start_index"]
            spans = zip(thread, [0, *ends], ends, strict=False)
            message_ids = [
                message["id"]
                for message, span_start, span_end in spans
                if span_start < start + len(chunk.page_content) and span_end > start
            ]
            chunks.append(IndexItem(chunk.page_content, message_ids))
    return chunks


def _group_into_threads(messages: Sequence[dict[str, Any]]) -> list[list[dict[str, Any]]]:
    """Return `messages` grouped by reply links and bursts."""
    threads, root_by_message_id, previous = defaultdict(list), {}, None
    for message in messages:
        parent = message.get("reply_to_message_id")
        if parent not in root_by_message_id and previous and _is_same_burst(previous, message):
            parent = previous["id"]
        root_by_message_id[message["id"]] = root = root_by_message_id.get(parent, message["id"])
        threads[root].append(previous := message)
    return list(threads.values())


def _is_same_burst(previous: dict[str, Any], message: dict[str, Any]) -> bool:
    """Return whether `message` has the sender of `previous` and follows it within _MAX_BURST_GAP_SECONDS."""
    gap_seconds = int(message["date_unixtime"]) - int(previous["date_unixtime"])
    return previous.get("from_id") == message.get("from_id") and gap_seconds <= _MAX_BURST_GAP_SECONDS
