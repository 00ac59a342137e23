"""Memory models: facts, their owners, and the knowledge graph triples extracted from them."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from enum import StrEnum

from backscroll.core.models.records import NO_TOPIC, ChatKey

NO_CHAT = ChatKey(0)
NO_USER = 0
EXPLICIT_CONFIDENCE = 0.99
"""The confidence of a fact that a user explicitly asked the bot to remember."""


@dataclass(frozen=True, slots=True)
class FactOwner:
    """The user, group or conversation that facts belong to. Every read and write is scoped to one owner."""

    person: int = NO_USER
    chat: ChatKey = NO_CHAT
    """Set for a group or a conversation in a group. NO_CHAT for a conversation in the private chat."""
    topic: int = NO_TOPIC
    is_conversation: bool = False

    @classmethod
    def for_user(cls, user_id: int) -> FactOwner:
        """Return the owner of a user's personal facts."""
        return cls(user_id)

    @classmethod
    def for_group(cls, chat_key: ChatKey) -> FactOwner:
        """Return the owner of a group's notes."""
        return cls(chat=chat_key)

    @classmethod
    def for_conversation(cls, user_id: int, chat_key: ChatKey | None, topic: int) -> FactOwner:
        """Return the owner of a user's conversation facts in a topic; `chat_key` is None for the private chat."""
        return cls(user_id, chat_key or NO_CHAT, topic, is_conversation=True)

    @property
    def is_group(self) -> bool:
        """Whether the facts are a group's notes."""
        return self.person == NO_USER


class EntityType(StrEnum):
    PERSON = "person"
    GROUP = "group"
    PLACE = "place"
    ORGANISATION = "organisation"
    ROLE = "role"
    LANGUAGE = "language"
    TOOL = "tool"
    PROJECT = "project"
    TIME = "time"
    THING = "thing"


class Relation(StrEnum):
    IS_CALLED = "is_called"
    LIVES_IN = "lives_in"
    COMES_FROM = "comes_from"
    WORKS_AS = "works_as"
    WORKS_AT = "works_at"
    WORKS_ON = "works_on"
    STUDIES = "studies"
    SPEAKS = "speaks"
    USES = "uses"
    LIKES = "likes"
    PREFERS = "prefers"
    HAS = "has"
    EATS = "eats"
    MEANS = "means"
    EQUALS = "equals"
    IS = "is"
    IS_IN = "is_in"
    IS_ON_DAY = "is_on_day"
    IS_AT_TIME = "is_at_time"
    RUNS_ON = "runs_on"
    DEPENDS_ON = "depends_on"
    PART_OF = "part_of"
    LEADS = "leads"
    COSTS = "costs"


@dataclass(frozen=True, slots=True)
class Entity:
    """A named node in the knowledge graph."""

    name: str
    type: EntityType = EntityType.THING


SELF_ENTITY = Entity("I", EntityType.PERSON)
"""The user who owns the fact, whichever language it was stated in."""
GROUP_ENTITY = Entity("we", EntityType.GROUP)


@dataclass(frozen=True, slots=True)
class Triple:
    """A subject-predicate-object statement, optionally negated."""

    source: Entity
    relation: Relation
    target: Entity
    negated: bool = False


@dataclass(frozen=True, slots=True)
class FactCandidate:
    """A statement that may be stored as a fact."""

    text: str
    triples: tuple[Triple, ...] = ()
    confidence: float = EXPLICIT_CONFIDENCE
    is_manual: bool = False
    lifetime: timedelta | None = None
    is_additive: bool = False
    """The statement says "also", so it conflicts only with facts that it explicitly negates."""
    is_conversation_scoped: bool = False


@dataclass(frozen=True, slots=True)
class Fact:
    """A stored fact or note. The field names, except `triples`, are column names of the `facts` table."""

    id: int
    text: str
    is_manual: bool
    confidence: float
    created_at: datetime
    renewed_at: datetime
    lifetime: timedelta | None
    author: int | None = None
    """The admin who wrote a group's note."""
    triples: tuple[Triple, ...] = ()
    superseded: tuple[Fact, ...] = ()
    """The facts that this one directly superseded. No answer uses them; an undo restores them."""

    @property
    def history(self) -> list[Fact]:
        """The facts that this one superseded, directly or transitively."""
        return [fact for direct in self.superseded for fact in (direct, *direct.history)]

    @property
    def expires_at(self) -> datetime | None:
        """The expiry time, or None for a fact without a lifetime."""
        return self.renewed_at + self.lifetime if self.lifetime else None


@dataclass(frozen=True, slots=True)
class RecalledFacts:
    """The asker's facts that an answer may use, the most relevant first."""

    user_facts: tuple[str, ...] = ()
    conversation_facts: tuple[str, ...] = ()
    referents: tuple[str, ...] = ()
    """The names of the entities that the conversation is about, which expand the query when there is no plan."""
