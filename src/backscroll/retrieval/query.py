"""Search queries, and the query texts that are derived from a question without a language model."""

from dataclasses import dataclass
from enum import Enum, auto

from backscroll.core.models.answers import Question
from backscroll.memory.extraction.exclusions import compile_word_list

_ANAPHORA = compile_word_list(r"""
    it its (?:the|this|that|my)_(?:project|app|server) su eso (?:el|este|ese)_(?:proyecto|servidor)
    он она оно его е[её] н[её]м него проект\w*
""")


class QueryRole(Enum):
    """What a query's text is. Ranking features treat the roles differently."""

    QUESTION = auto()
    """A wording of the question. Filters are inferred from it, and its names must occur in an answer."""
    HYPOTHETICAL_ANSWER = auto()
    """A guess at what an answer looks like (HyDE). Its names and dates are not trusted."""


@dataclass(frozen=True, slots=True)
class Query:
    """A text to search for, with its role."""

    text: str
    role: QueryRole = QueryRole.QUESTION


def build_fallback_query(question: Question) -> Query:
    """Return the query used without a plan: the last two questions plus this one, so a follow-up has context."""
    return Query(" ".join([*(exchange.question for exchange in question.history[-2:]), expand_anaphora(question)]))


def expand_anaphora(question: Question) -> str:
    """Return the question's text, plus the conversation's entity names if it has an anaphor ("Where does it run?").

    The names would degrade retrieval for any other question.
    """
    return (
        " ".join([question.text, *question.recalled_facts.referents])
        if _ANAPHORA.search(question.text)
        else question.text
    )
