"""Derives passages and links from bursts. Pure, so live and imported messages give identical results."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache

lazy from langchain_text_splitters import RecursiveCharacterTextSplitter, TextSplitter

from backscroll.core.models.records import (
    PART_BITS,
    Burst,
    Message,
    MessageId,
    MessageRole,
    Passage,
    PassageId,
    ReplyLink,
)
from backscroll.core.text.dialogue_acts import is_likely_question, is_small_talk, is_thanks, is_yes_or_no
from backscroll.core.text.spans import clip_spans
from backscroll.core.text.spoilers import NO_SPOILERS, Spoilers, encode_spoilers, locate_spoilers, to_segments
from backscroll.ingestion.threads.reply_model import predict_parents

MAX_PASSAGE_LENGTH = 900
_CHUNK_OVERLAP = 100
_YES_NO_LINK_PROBABILITY = 0.9


@dataclass(frozen=True, slots=True)
class DerivedPassages:
    """The passages and reply links derived from a sequence of bursts."""

    passages: list[Passage] = field(default_factory=list)
    passage_by_message: dict[MessageId, PassageId] = field(default_factory=dict)
    """The passage that a reply to each message links to. A greeting maps to the question that followed it."""
    links: list[ReplyLink] = field(default_factory=list)


def derive_passages(bursts: Sequence[Burst], start: int = 0) -> DerivedPassages:
    """Return the passages and links of `bursts[start:]`. Earlier bursts are only candidate parents."""
    derived = DerivedPassages()
    for burst_index, predictions in enumerate(predict_parents(bursts, start), start):
        burst = bursts[burst_index]
        if burst.first_message.role == MessageRole.UNINDEXED:
            continue
        parents = [(bursts[index], probability) for index, probability in predictions]
        if burst_index and _is_yes_no_answer(bursts[burst_index - 1], burst):
            parents = [(bursts[burst_index - 1], _YES_NO_LINK_PROBABILITY)]
        passages = _build_passages(burst, _select_indexable_messages(burst, parents))
        derived.passages.extend(passages)
        derived.links.extend(_build_links(burst, parents))
        if passages:
            derived.passage_by_message.update((message.id, passages[0].id) for message in burst.messages)
    return derived


def _is_yes_no_answer(previous: Burst, burst: Burst) -> bool:
    """Return whether `burst` is only a yes or no and `previous` is another sender's question.

    Such a burst gives the thread model no features, so it is linked by rule.
    """
    return (
        is_yes_or_no(burst.text)
        and burst.first_message.sender_id != previous.first_message.sender_id
        and is_likely_question(previous.text)
    )


def _select_indexable_messages(burst: Burst, parents: Sequence[tuple[Burst, float]]) -> list[Message]:
    """Return the messages of `burst` that are not small talk; none if they are only a yes or no to no question."""
    messages = [message for message in burst.messages if not is_small_talk(message.text)]
    if all(is_yes_or_no(message.text) for message in messages):
        is_reply = burst.first_message.reply_to or any(is_likely_question(parent.text) for parent, _ in parents)
        return messages if is_reply else []
    return messages


def _build_links(burst: Burst, parents: Sequence[tuple[Burst, float]]) -> list[ReplyLink]:
    """Return the link of `burst` to its explicit reply target, or else its links to the predicted `parents`."""
    first = burst.first_message
    has_thanks = any(is_thanks(message.text) for message in burst.messages)
    if first.reply_to is not None:
        return [ReplyLink(first.id, first.reply_to, 1.0, has_thanks)]
    return [ReplyLink(first.id, parent.first_message.id, probability, has_thanks) for parent, probability in parents]


def _build_passages(burst: Burst, messages: Sequence[Message]) -> list[Passage]:
    """Return the passages for the indexable `messages` of `burst`, splitting a long text into chunks.

    Only a single-message burst can be too long, so every chunk comes from all of `messages`.
    """
    if not messages:
        return []
    text = "\n".join(message.text.strip() for message in messages)
    chunks = [text] if len(text) <= MAX_PASSAGE_LENGTH else load_splitter().split_text(text)
    first, spoilers = burst.first_message, _split_spoilers(messages, text, chunks)
    return [
        Passage(
            id=PassageId(first.id << PART_BITS | chunk_index),
            burst=first.id,
            message_ids=tuple(message.id for message in messages),
            sent_at=messages[0].sent_at,
            sender_id=first.sender_id,
            topic=first.topic,
            text=chunk,
            is_evidence=first.role == MessageRole.MEMBER,
            spoilers=spoilers[chunk_index],
        )
        # 256 chunks hold several times the longest message that Telegram allows.
        for chunk_index, chunk in enumerate(chunks[: 1 << PART_BITS])
    ]


def _split_spoilers(messages: Sequence[Message], text: str, chunks: Sequence[str]) -> list[Spoilers]:
    """Return the spoilers of each of `chunks`, the overlapping slices of `text`, which joins `messages`."""
    if not any(message.spoilers for message in messages):
        return [NO_SPOILERS] * len(chunks)
    segments = [segment for message in messages for segment in to_segments(message.text, message.spoilers)]
    spans = locate_spoilers(text, segments)
    spoilers, start, end = [], -1, 0
    for chunk in chunks:
        start = text.find(chunk, max(0, start, end - _CHUNK_OVERLAP))
        end = start + len(chunk)
        spoilers.append(encode_spoilers(clip_spans(spans, start, end)))
    return spoilers


@cache
def load_splitter() -> TextSplitter:
    """Return the cached splitter that divides a long message into overlapping chunks."""
    return RecursiveCharacterTextSplitter(
        separators=["\n\n", "\n", ". ", "。", " ", ""],
        keep_separator="end",
        chunk_size=MAX_PASSAGE_LENGTH,
        chunk_overlap=_CHUNK_OVERLAP,
    )
