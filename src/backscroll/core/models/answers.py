"""The input and output models of question answering."""

from dataclasses import dataclass, field
from datetime import UTC, datetime, tzinfo
from enum import StrEnum

from backscroll.core.models.facts import RecalledFacts
from backscroll.core.models.records import Chat, MessageId, Origin
from backscroll.core.text.spoilers import NO_SPOILERS, Spoilers


@dataclass(frozen=True, slots=True)
class QuestionFilters:
    """Search filters. Explicit ones are strict; those inferred from the question only boost scores."""

    person: str | None = None
    since: datetime | None = None
    until: datetime | None = None
    """The exclusive upper bound."""
    topic: str | None = None
    subject: str | None = None


@dataclass(frozen=True, slots=True)
class Exchange:
    """An earlier question and its answer, used as context for a follow-up."""

    question: str
    answer: str


class Intent(StrEnum):
    """What a message to the bot asks for. Only HISTORY and DOCUMENTS run a search."""

    HISTORY = "history"
    DOCUMENTS = "documents"
    SUMMARY = "summary"
    MEMORY = "memory"
    REMEMBER = "remember"
    FORGET = "forget"
    TELLING = "telling"
    """The user states something about themselves, and asks nothing."""
    COURTESY = "courtesy"


@dataclass(frozen=True, slots=True)
class IntentRequest:
    """A classified intent with its argument."""

    intent: Intent = Intent.HISTORY
    argument: str = ""
    """The fact to remember, forget or look up, or the period to summarize."""


@dataclass(frozen=True, slots=True)
class Question:
    """A question with all the context needed to answer it."""

    text: str
    chats: tuple[Chat, ...]
    """The chats to search. Those that the audience may not read yield no results."""
    asked_at: datetime = field(default_factory=lambda: datetime.now(UTC))
    time_zone: tzinfo = UTC
    filters: QuestionFilters = QuestionFilters()
    history: tuple[Exchange, ...] = ()
    instruction: str = ""
    """The admins' instruction on the style of answers."""
    message_id: MessageId | None = None
    """The stored message that contains the question, which must not be returned as its own answer."""
    excluded_message_id: MessageId | None = None
    """Excluded from retrieval with its reply links, so that an evaluation question cannot leak its answer."""
    recalled_facts: RecalledFacts = field(default_factory=RecalledFacts)
    allowed_intents: frozenset[Intent] = frozenset()
    """The intents other than search that the interface can handle for this user. The planner may choose one."""


@dataclass(frozen=True, slots=True)
class Source:
    """A passage as it is shown and cited."""

    chat: Chat
    message_ids: tuple[MessageId, ...]
    topic: int
    author_id: int | None
    author: str
    sent_at: datetime
    text: str
    parent: Source | None = None
    """The source that this one replies to. Context only: it is never cited."""
    confidence: float = 0.0
    """The probability, in [0, 1], that this source answers the question."""
    origin: Origin = Origin.CHAT
    """Notes and documents have no messages and no author."""
    label: str | None = None
    url: str | None = None
    relevance: float = 0.0
    """The reranker's logit: above zero, the text is more likely relevant than not."""
    is_unverified: bool = False
    """Telegram did not confirm that the message still exists, so `text` is empty and only the link is shown."""
    spoilers: Spoilers = NO_SPOILERS

    @property
    def link(self) -> str | None:
        return self.chat.build_message_url(self.message_ids[0], self.topic) if self.message_ids else self.url


class Outcome(StrEnum):
    WRITTEN = "written"
    """A language model wrote `text`; its [n] is `sources[n - 1]`, and every source is cited."""
    QUOTED = "quoted"
    """The sources answer the question, and are quoted verbatim."""
    UNSURE = "unsure"
    """No answer was found; the sources are only the closest messages."""
    NOTHING = "nothing"


@dataclass(frozen=True, slots=True)
class Answer:
    """The result of answering a question."""

    outcome: Outcome
    text: str | None = None
    sources: tuple[Source, ...] = ()
    tokens: int = 0
    """The language model tokens used for this answer."""
    intent_request: IntentRequest | None = None
    """Set if the planner chose one of the question's `allowed_intents`, in which case no search ran."""

    @property
    def is_answered(self) -> bool:
        return self.outcome in (Outcome.WRITTEN, Outcome.QUOTED)
