"""Derives search filters (person, period, topic) from a question: strict if stated, soft if inferred."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

import regex

from backscroll.core.errors import BackscrollError
from backscroll.core.models.answers import Question, QuestionFilters
from backscroll.core.models.records import Audience, ChatKey
from backscroll.core.text.names import build_name_keys, to_name_key
from backscroll.core.text.periods import is_month, parse_period
from backscroll.core.text.stop_words import STOP_WORDS
from backscroll.core.text.terms import ALL_PASSAGES_TERM, get_term_ids
from backscroll.core.text.tokenization import stem_word, tokenize_text
from backscroll.storage.chats.chats import list_topics
from backscroll.storage.chats.people import find_people_by_name
from backscroll.storage.db.database import Transaction
from backscroll.storage.index.subjects import list_subjects
from backscroll.storage.search.filters import NO_FILTER, SearchFilter
from backscroll.storage.search.queries import ChatIndexReader

_REPORTED_SPEECH = regex.compile(
    r"\b(?:sa(?:y|ys|id)|wr[io]te|t[eo]l[ld]|according|(?:suggest|recomm?end|explain|mention|post|advi[sc]|think|shar|giv|gave)\w*"
    r"|dij\w+|dice|según|(?:escrib|recom[ie]+nd|explic|opin|coment)\w+"
    r"|(?:сказа|говори|писа|написа|пишет|(?:по)?совет|рекоменд|объясн|счита|предл|рассказ|скиды|кида)\w*|словам|мнению)\b"
)
_RECENCY_CUE = regex.compile(
    r"\b(?:now|nowadays|current\w*|latest|newest|recent\w*|still|moment|yet|anymore|next"
    r"|ahora|actual\w*|[uú]ltim[oa]|todavía|aún|próxim[oa]"
    r"|сейчас|теперь|последн\w+|актуальн\w+|текущ\w+|ещ[её]|следующ\w+|ближайш\w+)\b|现在|最新|目前"
)
_TOPIC_CUE = regex.compile(r"\b(?:topic|thread|section|tema|hilo|sección|топик\w*|тем[аеы]|ветк\w+|раздел\w*)\b")
_HANDLE = regex.compile(r"@\w{3,}")
_CAPITALIZED_WORD = regex.compile(r"\b\p{Lu}\w+")
# Messages about a date are also sent before and after it.
_PERIOD_PADDING = timedelta(days=7)
_RARE_WORD_FREQUENCY = 20
_MAX_COUNTED_MESSAGES = 1_000
_PERSON_THRESHOLD = 0.7
_MAX_MATCHES = 120
_MAX_SOFT_FILTER_MATCHES = 50


@dataclass(frozen=True, slots=True)
class SoftFilters:
    """Filters inferred from a question. They boost matching passages and never exclude any."""

    sender_ids: frozenset[int] = frozenset()
    sender_probability: float = 0.0
    name_words: frozenset[str] = frozenset()
    """Excluded from the lexical query: people rarely write their own name."""
    period: SearchFilter | None = None
    topics: frozenset[int] = frozenset()
    prefers_recent: bool = False

    @property
    def padded_period(self) -> SearchFilter | None:
        """The period extended by `_PERIOD_PADDING` at both ends, or None."""
        if not self.period:
            return None
        since, until = self.period.since, self.period.until
        return SearchFilter(since=since and since - _PERIOD_PADDING, until=until and until + _PERIOD_PADDING)

    @property
    def search_filters(self) -> list[SearchFilter]:
        """One search filter for each of sender, period and topic that is set."""
        sender_filter = SearchFilter(senders=self.sender_ids) if self.sender_ids else None
        topic_filter = SearchFilter(topics=self.topics) if self.topics else None
        return [search_filter for search_filter in (sender_filter, self.period, topic_filter) if search_filter]


@dataclass(frozen=True, slots=True)
class ChatFilters:
    """The strict and soft filters of a question in one chat."""

    strict: SearchFilter = NO_FILTER
    soft: SoftFilters = SoftFilters()
    visible_since: datetime | None = None
    """The start of the history that the audience may read, or None for all of it."""

    @property
    def search_limits(self) -> list[tuple[SearchFilter, int]]:
        """Each filter to search under, with its result limit. Soft filters apply only without a strict one."""
        searches = [(self.strict, _MAX_MATCHES)]
        if self.strict == NO_FILTER:
            searches += [(search_filter, _MAX_SOFT_FILTER_MATCHES) for search_filter in self.soft.search_filters]
        if since := self.visible_since:
            # Older matches are dropped on loading, and must not displace the visible ones.
            searches.append((replace(self.strict, since=max(since, self.strict.since or since)), _MAX_MATCHES))
        return searches


async def resolve_chat_filters(
    tx: Transaction, audience: Audience, chat_key: ChatKey, question: Question, text: str
) -> ChatFilters:
    """Return the explicit filters of `question` and those inferred from `text`. Raise as `resolve_strict_filter`."""
    return ChatFilters(
        await resolve_strict_filter(tx, audience, chat_key, question.filters),
        await infer_soft_filters(tx, audience, chat_key, question, text, QuestionFilters()),
        audience.visible_since.get(chat_key),
    )


async def resolve_strict_filter(
    tx: Transaction, audience: Audience, chat_key: ChatKey, filters: QuestionFilters
) -> SearchFilter:
    """Resolve the names in the user's `filters` to ids. Raise BackscrollError for a name that matches nothing."""
    senders = topics = subjects = None
    if filters.person and not (senders := await _find_user_ids(tx, audience, chat_key, filters.person)):
        raise BackscrollError(f"Nobody called {filters.person!r} has written in this chat.")
    if filters.topic:
        titles = await list_topics(tx, audience, chat_key)
        if not (topics := [topic_id for topic_id, title in titles.items() if _contains_name(title, filters.topic)]):
            raise BackscrollError(
                f"No topic is called {filters.topic!r}. There are: {', '.join(titles.values()) or 'none'}."
            )
    if filters.subject:
        chat_subjects = await list_subjects(tx, audience, chat_key)
        subjects = [
            subject.id
            for subject in chat_subjects
            if _contains_name(" ".join((subject.name, *subject.key_words)), filters.subject)
        ]
        if not subjects:
            raise BackscrollError(f"No subject is called {filters.subject!r}: `backscroll subjects` lists them.")
    return SearchFilter(senders, filters.since, filters.until, topics, subjects)


async def infer_soft_filters(
    tx: Transaction,
    audience: Audience,
    chat_key: ChatKey,
    question: Question,
    text: str,
    planned_filters: QuestionFilters,
) -> SoftFilters:
    """Return the soft filters inferred from `text` by rules, combined with the planner's `planned_filters`."""
    folded = text.casefold()
    last_message_at = await ChatIndexReader(tx, audience, chat_key).get_last_passage_time()
    since, until = parse_period(text, question.asked_at, question.time_zone, last_message_at) or (
        planned_filters.since,
        planned_filters.until,
    )

    sender_ids, probability, name_words = await _detect_person(
        tx, audience, chat_key, text, has_period=bool(since or until)
    )
    if planned_filters.person and (planned_ids := await _find_user_ids(tx, audience, chat_key, planned_filters.person)):
        sender_ids, probability = frozenset(planned_ids), 1.0
    elif _REPORTED_SPEECH.search(folded) or _HANDLE.search(text):
        probability = 1.0

    topics: frozenset[int] = frozenset()
    if planned_filters.topic or _TOPIC_CUE.search(folded):
        titles = await list_topics(tx, audience, chat_key)
        topics = frozenset(
            topic_id
            for topic_id, title in titles.items()
            if _contains_name(f"{text} {planned_filters.topic or ''}", title)
        )
    return SoftFilters(
        sender_ids=sender_ids,
        sender_probability=probability,
        name_words=name_words if probability > _PERSON_THRESHOLD else frozenset(),
        period=SearchFilter(since=since, until=until) if since or until else None,
        topics=topics,
        prefers_recent=bool(_RECENCY_CUE.search(folded)),
    )


def _contains_name(text: str, name: str) -> bool:
    """Return whether `text` contains every stem of the non-empty `name`."""
    name_stems = {stem_word(word) for word in tokenize_text(name)}
    return bool(name_stems) and name_stems <= {stem_word(word) for word in tokenize_text(text)}


async def _find_user_ids(tx: Transaction, audience: Audience, chat_key: ChatKey, name: str) -> list[int]:
    """Return the ids of the members matching `name`: by handle, else by exact words, else by name keys."""
    keys, handle = set(build_name_keys(name)), f"@{name.strip().removeprefix('@').casefold()}"
    people = await find_people_by_name(tx, audience, chat_key, [*keys, handle])
    keys_by_user = {person.id: set(build_name_keys(person.name, person.handle)) for person in people}
    exact_matches = [person.id for person in people if set(tokenize_text(name)) <= set(tokenize_text(person.name))]
    by_handle = [user_id for user_id, user_keys in keys_by_user.items() if handle in user_keys]
    return (
        by_handle
        or exact_matches
        or [user_id for user_id, user_keys in keys_by_user.items() if keys and keys <= user_keys]
    )


async def _detect_person(
    tx: Transaction, audience: Audience, chat_key: ChatKey, text: str, *, has_period: bool
) -> tuple[frozenset[int], float, frozenset[str]]:
    """Find the first member that `text` names.

    Return the matching user ids, the probability that the question asks for their messages, and the words of the
    name.
    """
    for handle in _HANDLE.findall(text):
        if user_ids := await _find_user_ids(tx, audience, chat_key, handle):
            return frozenset(user_ids), 1.0, frozenset(tokenize_text(handle))
    tokens = [word for word in tokenize_text(text) if word not in STOP_WORDS and not (has_period and is_month(word))]
    people = await find_people_by_name(tx, audience, chat_key, [to_name_key(word) for word in tokens])
    if not people:
        return frozenset(), 0.0, frozenset()
    reader = ChatIndexReader(tx, audience, chat_key)
    message_counts = await reader.count_messages_by_sender([person.id for person in people], _MAX_COUNTED_MESSAGES)
    stem_term = {word: get_term_ids(chat_key, word)[0] for word in tokens}
    document_frequencies = await reader.get_document_frequencies([*stem_term.values(), ALL_PASSAGES_TERM])
    capitalized = set(tokenize_text(" ".join(_CAPITALIZED_WORD.findall(text))))

    def find_by_name(word: str, candidate_ids: Sequence[int] | None = None) -> list[int]:
        return [
            member.id
            for member in people
            if to_name_key(word) in build_name_keys(member.name)
            and (candidate_ids is None or member.id in candidate_ids)
        ]

    for word, next_word in zip(tokens, [*tokens[1:], ""], strict=True):
        # A member may be named "Bitcoin"; the word's frequency then far exceeds their message count.
        word_frequency = document_frequencies.get(stem_term[word], 0)
        matching_ids = [user_id for user_id in find_by_name(word) if message_counts[user_id] > word_frequency / 2]
        if matching_ids and (word in capitalized or word_frequency < _RARE_WORD_FREQUENCY):
            full_name_ids = find_by_name(next_word, matching_ids)
            max_message_count = max(message_counts[user_id] for user_id in full_name_ids or matching_ids)
            selected_ids = frozenset(
                user_id
                for user_id in full_name_ids or matching_ids
                if message_counts[user_id] >= max_message_count / 10
            )
            # In a small chat, most information about a member is in their own messages.
            probability = min(1.0, 2 * max_message_count / document_frequencies.get(ALL_PASSAGES_TERM, 1)) ** 0.5
            return selected_ids, probability, frozenset([word, next_word] if full_name_ids else [word])
    return frozenset(), 0.0, frozenset()
