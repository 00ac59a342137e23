"""Splits a user's text into sentences and clauses, and selects those eligible for fact extraction."""

import regex

from backscroll.core.text.dialogue_acts import is_likely_question, is_small_talk
from backscroll.memory.extraction.exclusions import compile_word_list, is_excluded

_MAX_TEXT_LENGTH = 4096
_CODE_OR_BLOCKQUOTE = regex.compile(r"```(?s:.*?)(?:```|\Z)|`[^`\n]*`|(?m:^(?: {4}|\t| *>).*)")
_QUOTATION = regex.compile(r'"[^"]{12,}"|“[^”]{12,}”|«[^»]{12,}»')
_SENTENCE_END = regex.compile(
    r"(?<=[.!?…;)])(?<!\b(?:St|Mr|Ms|Dr|Sr|Sra|vs|г|ул|им|\p{Lu})\.)\s+|(?<=[。！？])|\s+(?=¿)"
)
_QUESTION_WORDS = (
    r"how|what|where|when|which|who|why|is|are|can|could|does|do|did|should|will|any\w*"
    r"|cómo|qué|dónde|cuándo|cuál|как\w*|что|где|когда|кто|почему|сколько|куда|можно|есть|подскаж\w+|посовет\w+"
)
_QUESTION_CLAUSE = regex.compile(rf"(?:,| [-–—]) (?:(?:so|and|but|y|а|и) )?(?:{_QUESTION_WORDS})\b", regex.IGNORECASE)
_QUESTION_START = regex.compile(rf"¿|(?:{_QUESTION_WORDS})\b", regex.IGNORECASE)
_FIRST_PERSON_OPENERS = (
    r"i|i'm|i've|my|we|our|yo|mi|me llamo|me gustan?|soy|vivo|trabajo|hablo|uso|estudio|prefiero|también"
    r"|live|work|speak|use|study|prefer|я|меня|мо[йя]|живу|работаю|говорю|использую|пользуюсь|учусь|предпочитаю"
)
_CLAUSE_END = regex.compile(
    rf"(?:,? (?:and|but|y|pero|и|а|но) |, )(?=(?:(?:now|also|ahora|теперь|сейчас) )?(?:{_FIRST_PERSON_OPENERS}) )",
    regex.IGNORECASE,
)
_FIRST_PERSON = compile_word_list("""
    i(?![./]) my me mine myself yo mi mis mí soy estoy tengo я меня мне мной мо[йяёеию] моего
    ich meine? je j'\\w+ mon eu meu minha io mio mia мене мій \\w*[我私]\\w*
""")


def split_sentences(text: str) -> list[str]:
    """Return the sentences in the first `_MAX_TEXT_LENGTH` characters of `text`, with whitespace collapsed."""
    lines = (" ".join(line.split()) for line in text[:_MAX_TEXT_LENGTH].replace("’", "'").splitlines())
    return [sentence for line in lines for segment in _SENTENCE_END.split(line) if (sentence := segment.strip())]


def split_clauses(sentence: str) -> list[str]:
    """Split `sentence` at each comma or conjunction that precedes a first-person clause."""
    return [clause for segment in _CLAUSE_END.split(sentence) if (clause := segment.strip(" .,;!…。"))]


def select_statements(text: str) -> list[str]:
    """Return the declarative sentences of `text` that are not quoted, code, small talk or excluded."""
    own_text = _QUOTATION.sub(" \0 ", _CODE_OR_BLOCKQUOTE.sub(" \0 ", text[:_MAX_TEXT_LENGTH]))
    declarative = (_strip_question(sentence) for sentence in split_sentences(own_text) if "\0" not in sentence)
    return [sentence for sentence in declarative if not is_small_talk(sentence) and not is_excluded(sentence)]


def has_first_person_word(text: str) -> bool:
    """Return whether `text` contains a first-person word such as "I" or "my"."""
    return bool(_FIRST_PERSON.search(text.replace("’", "'")))


def _strip_question(sentence: str) -> str:
    """Return the declarative part of `sentence`: "I use Windows" for "I use Windows, how do I install it?"."""
    if not is_likely_question(sentence):
        return sentence
    question_start = _QUESTION_CLAUSE.search(sentence)
    return sentence[: question_start.start()] if question_start and not _QUESTION_START.match(sentence) else ""
