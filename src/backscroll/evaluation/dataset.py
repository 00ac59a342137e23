"""Reads evaluation datasets: JSON Lines files with one labelled question per line."""

from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError

from backscroll.core.errors import BackscrollError
from backscroll.core.text.decoding import NotTextError, decode_text
from backscroll.core.text.message_text import sanitize_text

MAX_DATASET_BYTES = 50_000_000

_Text = Annotated[str, AfterValidator(sanitize_text)]
_MessageNumber = Annotated[int, Field(ge=0, lt=2**63)]
_FIELD_DESCRIPTIONS = {
    "chat": "the chat's title or id",
    "question": "the question's text",
    "kind": "a word",
    "evidence": "a list of message numbers such as [12, 15], or [] where the chat has no answer",
    "answer": "the right answer as text",
    "asked_in": "the id of one message",
}


class EvaluationCase(BaseModel):
    """A question with its labels."""

    model_config = ConfigDict(frozen=True, str_strip_whitespace=True, coerce_numbers_to_str=True)

    chat: _Text | None = None
    question: Annotated[_Text, Field(min_length=1)]
    kind: _Text | None = None
    evidence: tuple[_MessageNumber, ...]
    """The numbers of the messages that state the answer. Empty where the chat has none."""
    answer: _Text | None = None
    asked_in: _MessageNumber | None = None
    """The message that the question was made from, which the search must not use."""

    def to_json_line(self) -> str:
        """Return the case as one line of JSON, without fields that are None."""
        return self.model_dump_json(exclude_none=True)


def read_cases(path: Path) -> dict[int, EvaluationCase]:
    """Return the cases in `path` by line number. Raise BackscrollError if the file is invalid or empty."""
    lines = enumerate(_read_dataset_text(path).replace("\r\n", "\n").replace("\r", "\n").split("\n"), 1)
    cases = {number: _parse_case(line, f"{path}, line {number}") for number, line in lines if line.strip()}
    if not cases:
        raise BackscrollError(f"{path} holds no questions.")
    return cases


def _read_dataset_text(path: Path) -> str:
    """Return the decoded content of `path`. Raise BackscrollError if it is unreadable, too large or undecodable."""
    try:
        with path.open("rb") as file:
            content = file.read(MAX_DATASET_BYTES + 1)
        if len(content) > MAX_DATASET_BYTES:
            raise BackscrollError(
                f"{path} is larger than {MAX_DATASET_BYTES // 10**6} MB, the limit for a question file."
            )
        return decode_text(content)
    except OSError as error:
        raise BackscrollError(f"Cannot read {path}: {error.strerror}.") from None
    except NotTextError:
        raise BackscrollError(f"{path} is not UTF-8 text: save it again as UTF-8.") from None


def _parse_case(line: str, location: str) -> EvaluationCase:
    """Parse one JSON `line`. Raise BackscrollError naming `location` and the invalid field."""
    try:
        return EvaluationCase.model_validate_json(line.strip())
    except ValidationError as error:
        first_error = error.errors()[0]
    if not first_error["loc"]:
        cause = first_error["msg"].replace("line 1 ", "")
        raise BackscrollError(f"{location}: each line must be one whole JSON object. {cause}.")
    field = str(first_error["loc"][0])
    requirement = "is missing: give" if first_error["type"] == "missing" else "must be"
    raise BackscrollError(f'{location}: "{field}" {requirement} {_FIELD_DESCRIPTIONS[field]}.')
