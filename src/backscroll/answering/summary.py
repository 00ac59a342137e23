"""A cited catch-up on a period: its main threads, written up by subject or quoted."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

import regex

from backscroll.answering.generation.citations import CITATION, check_citations
from backscroll.answering.generation.grounding import is_grounded
from backscroll.answering.generation.spoilers import reveals_uncited_spoiler
from backscroll.answering.prompts import prompt
from backscroll.answering.thread_selection import MainThread, main_threads
from backscroll.core.models.answers import Answer, Outcome, Question, Source
from backscroll.core.models.records import Audience, Chat
from backscroll.core.text.stop_words import FUNCTION_WORDS
from backscroll.providers.llm.prompt_data import as_data, shorten
from backscroll.providers.llm.tokens import count_tokens
from backscroll.providers.stages import Models, attempt
from backscroll.retrieval.ranking.scams import find_scams, has_scam
from backscroll.storage.db.database import Database
from backscroll.storage.search.threads import Remark, liveliest_threads
lazy from backscroll.answering.pipeline import Vet
lazy from backscroll.providers.llm.client import LanguageModel

USUAL_PERIOD = timedelta(days=7)
_QUOTED_THREADS = 6
_THREADS = 8
_REPLIES = 3
_MOST_LINES = 7
_LONGEST_LINE = 400
_REPLY_TOKENS = 700
_CHAT_TEMPLATE_TOKENS = 100
_PROMPT_SIZES = ((_THREADS, _REPLIES, 300), (_THREADS, 2, 200), (6, 2, 150), (6, 1, 150), (5, 1, 120), (4, 1, 100))
"""Threads, replies to each, and tokens a message. A small context gets fewer messages rather than stumps of all."""
_NAME_TOKENS = 30
_LANGUAGE_NAMES = {"en": "English", "es": "Spanish", "ru": "Russian"}
_BULLET = regex.compile(r"\A\s*(?:[-*•–—]|\d{1,2}[.)])\s+")
_COPIED_PROMPT = regex.compile(r'"(?:threads|messages|n|text)": ')


@dataclass(frozen=True, slots=True)
class _Thread:
    subject: str | None
    sources: Sequence[Source]
    """The opening, then the most telling replies."""

    def cut_to(self, replies: int) -> _Thread:
        """With the replies in order of time, so that the outcome comes last."""
        opening, *following = self.sources[: 1 + replies]
        return _Thread(self.subject, [opening, *sorted(following, key=lambda source: source.sent_at)])


async def summarise(
    database: Database,
    models: Models,
    audience: Audience,
    chat: Chat,
    since: datetime,
    until: datetime,
    *,
    topic: int | None,
    language: str,
    vet: Vet | None = None,
    use_model: bool = True,
) -> Answer:
    """`language` is a code such as "es". A `topic` of None is the whole chat."""
    async with database.transaction() as tx:
        remarks = await liveliest_threads(tx, audience, chat.key, since, until, topic)
        scams = await find_scams(tx, audience, chat, remarks)
    remarks = [replace(remark, is_evidence=False) if has_scam(remark, scams) else remark for remark in remarks]
    chosen = await asyncio.to_thread(main_threads, remarks, _THREADS)
    writer = models.writer if use_model else None
    threads = await _vetted(chat, chosen, _REPLIES if writer else 0, vet)
    if not threads:
        return Answer(Outcome.NOTHING)
    verified = [thread for thread in threads if not thread.sources[0].is_unverified]
    is_representative = 2 * len(verified) > len(threads)
    written = await attempt("writing", _write(writer, verified, language)) if writer and is_representative else None
    if written and written.text:
        return written
    openings = sorted((thread.sources[0] for thread in threads[:_QUOTED_THREADS]), key=lambda source: source.sent_at)
    return Answer(Outcome.QUOTED, None, tuple(openings), written.tokens if written else 0)


async def _vetted(chat: Chat, chosen: Sequence[MainThread], replies: int, vet: Vet | None) -> list[_Thread]:
    """A thread goes with its opening: replies to deleted spam are no news."""
    shown = [[one.opening, *one.replies[:replies]] for one in chosen]
    sources: Sequence[Source] = [_as_source(chat, remark) for remarks in shown for remark in remarks]
    if vet and sources:
        sources = await vet(sources)
    passed = {(source.message_ids, source.text): source for source in sources}
    threads = []
    for remarks in shown:
        # An unverified source has no text.
        keys = [(tuple(remark.message_ids), remark.text) for remark in remarks]
        opening, *rest = (passed.get((ids, text)) or passed.get((ids, "")) for ids, text in keys)
        if opening:
            following = [replace(reply, parent=opening) for reply in rest if reply and not reply.is_unverified]
            threads.append(_Thread(remarks[0].subject, [opening, *following]))
    return threads


def _as_source(chat: Chat, remark: Remark) -> Source:
    ids = tuple(remark.message_ids)
    source = Source(chat, ids, remark.topic, remark.sender_id, remark.author, remark.sent_at, remark.text)
    return replace(source, spoilers=remark.spoilers)


async def _write(model: LanguageModel, threads: Sequence[_Thread], language: str) -> Answer:
    """Without text if the reply was unusable."""
    system = prompt("summary")
    reminder = f"\n\n{prompt('summary_reminder').format(language=_LANGUAGE_NAMES.get(language, language))}"
    budget = model.context_tokens - _REPLY_TOKENS - _CHAT_TEMPLATE_TOKENS - count_tokens(system + reminder)
    for count, replies, tokens_each in _PROMPT_SIZES:
        offered = [thread.cut_to(replies) for thread in threads[:count]]
        if count_tokens(data := _as_prompt(offered, tokens_each)) <= budget:
            break
    reply = await model.complete(system, data + reminder, max_tokens=_REPLY_TOKENS)
    lines = reply.text.splitlines()[: -1 if reply.cut_short else None]
    sources = [source for thread in offered for source in thread.sources]
    text, cited = check_citations("\n".join(_sound_lines(lines, sources, language)), sources)
    return Answer(Outcome.WRITTEN, text or None, cited, reply.tokens)


def _as_prompt(threads: Sequence[_Thread], tokens_each: int) -> str:
    entries, first = [], 1
    for thread in threads:
        messages = [
            {"n": number, "author": shorten(source.author, _NAME_TOKENS), "text": shorten(source.text, tokens_each)}
            for number, source in enumerate(thread.sources, first)
        ]
        entries.append({"subject": thread.subject, "messages": messages})
        first += len(messages)
    return as_data({"threads": entries})


def _sound_lines(lines: Sequence[str], sources: Sequence[Source], language: str) -> list[str]:
    """Each line stands or falls alone, but what is left of a mostly invented summary is no summary."""
    # There is no question, yet grounding learns from one which language a translation may be in.
    asking = Question(" ".join(sorted(FUNCTION_WORDS.get(language, ()))), ())
    claims = [_BULLET.sub("", line).strip() for line in lines if regex.search(r"\d[\]】］]", line)][:_MOST_LINES]
    sound: list[str] = []
    told: set[Source] = set()
    for claim in claims:
        if len(claim) > _LONGEST_LINE or "```" in claim or _COPIED_PROMPT.search(claim):
            continue
        text, cited = check_citations(claim, sources)
        if (
            not told.issuperset(cited)
            and is_grounded(text, cited, asking)
            and not reveals_uncited_spoiler(text, cited, sources)
        ):
            told.update(cited)
            sound.append(f"• {_numbered_as_in(sources, text, cited)}")
    return sound if 2 * len(sound) >= len(claims) else []


def _numbered_as_in(sources: Sequence[Source], text: str, cited: Sequence[Source]) -> str:
    return CITATION.sub(lambda citation: f"[{sources.index(cited[int(citation['number']) - 1]) + 1}]", text)
