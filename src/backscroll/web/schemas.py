"""Request and response schemas. Their names, docstrings and descriptions are published in OpenAPI and MCP."""

from datetime import date, datetime
from typing import Annotated

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from backscroll.core.models.answers import Outcome
from backscroll.core.text.message_text import sanitize_text

NameField = Annotated[str, Field(max_length=300), AfterValidator(sanitize_text)]
TextField = Annotated[str, Field(min_length=1, max_length=4096), AfterValidator(sanitize_text)]
DateField = Annotated[date, Field(ge=date(1970, 1, 1), le=date(9000, 1, 1))]
IdField = Annotated[int, Field(ge=0, lt=2**53)]
SpoilerSpans = Annotated[
    list[tuple[int, int]],
    Field(
        description="What is under a spoiler, and should be revealed only on request: start and end, in code points."
    ),
]


class Given(BaseModel):
    """A misspelt filter must not pass for no filter."""

    model_config = ConfigDict(extra="forbid", str_strip_whitespace=True)


class Failure(BaseModel):
    error: str
    code: str
    limit: int | None = None


class Asking(Given):
    text: TextField = Field(description="The question, or the words to search for.")
    person: NameField | None = Field(None, description="Only what this person wrote: a name or @username.")
    since: DateField | None = Field(None, description="From this day, in the group's time zone.")
    until: DateField | None = Field(None, description="Up to and including this day.")
    topic: NameField | None = Field(None, description="Only this forum topic.")
    subject: NameField | None = Field(None, description="Only this subject.")


class Searching(Asking):
    limit: int = Field(10, ge=1, le=50)


class Quote(BaseModel):
    author: str
    text: str
    spoilers: SpoilerSpans


class Passage(BaseModel):
    origin: str = Field(description="chat, note (a group fact), document or attachment.")
    message_ids: list[int] = Field(description="Telegram's numbers. Notes and documents have none.")
    thread: int | None = Field(description="Opens its thread.")
    link: str | None
    label: str | None = Field(description="Where in a document it stands.")
    author: str
    date: datetime
    text: str
    matches: list[tuple[int, int]] = Field(description="Where the words occur: start and end, in code points.")
    spoilers: SpoilerSpans
    in_reply_to: Quote | None
    is_unverified: bool = Field(description="Telegram did not confirm that the message still exists: `text` is empty.")


class Passages(BaseModel):
    passages: list[Passage]


class Reply(BaseModel):
    outcome: Outcome
    answer: str | None = Field(description="Written by a language model; [n] cites the nth source. Else null.")
    citations: list[tuple[int, int]] = Field(description="Where in the answer each [n] stands, in code points.")
    spoilers: SpoilerSpans
    sources: list[Passage] = Field(description="Empty if the chat holds no answer.")
    closest: list[Passage] = Field(description="What comes closest, where there is no answer.")


class ChatEntry(BaseModel):
    id: int
    title: str
    is_admin: bool


class Me(BaseModel):
    is_person: bool
    language: str | None
    chats: list[ChatEntry]


class Choices(BaseModel):
    topics: list[str]
    subjects: list[str]
    first: datetime | None = Field(description="Of the messages that can be found.")
    last: datetime | None


class Names(BaseModel):
    names: list[str]
