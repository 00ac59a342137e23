"""A lexical check that an answer is supported by its sources. It detects fabrication, not every misreading."""

import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence

import regex

from backscroll.answering.generation.citations import CITATION, CODE_PATTERN
from backscroll.core.models.answers import Question, Source
from backscroll.core.text.stop_words import FUNCTION_WORDS, REPORTING_WORDS
from backscroll.core.text.tokenization import get_index_terms, is_unspaced_script, tokenize_text

SENTENCE_END = regex.compile(
    rf"(?:{CODE_PATTERN})(*SKIP)(*FAIL)|(?:[.!?](?: ?\[\d+\])*+(?=\s)|[。！？](?:\[\d+\])*+(?=[^\[])|\n)"
)

_NOVEL_WORD_ALLOWANCE = 3
"""A sentence may contain this many unsupported words, plus one for each word taken from a source."""
_LANGUAGE_DETECTION_WORDS = 8
_WORDS_PER_FALSE_HIT = 15
_NUMBER = regex.compile(r"\d+")
_THOUSANDS_SEPARATOR = regex.compile(r"(?<=\d)[,.\s](?=\d{3}\b)")
_LIST_MARKER = regex.compile(r"(?m)^ *\d{1,2}[.)](?= |$)")
_CODE_SPAN = regex.compile(r"```\w*\n(?s:(.*?))(?:```|\Z)|`([^`\n]+)`")
_NON_CONTENT_WORDS = frozenset().union(*FUNCTION_WORDS.values(), REPORTING_WORDS)


def is_grounded(text: str, sources: Sequence[Source], question: Question) -> bool:
    """Return whether `text`, with normalized citations, is supported by `sources`.

    Numbers and code must occur in the sources or the user's context, and so must enough words, unless `text` is a
    translation.
    """
    question_text = " ".join([*(exchange.question for exchange in question.history), question.text])
    user_context = " / ".join(
        [question_text, *question.recalled_facts.user_facts, *question.recalled_facts.conversation_facts]
    )
    prose = CITATION.sub("", text)
    if not sources or _is_repetitive(prose) or _is_question_echo(prose, question):
        return False
    code_tokens = set(tokenize_text(" ".join(map("".join, _CODE_SPAN.findall(prose)))))
    if not code_tokens.issubset(tokenize_text(f"{user_context} {_join_source_texts(sources)}")):
        return False
    is_in_question_language = not _are_different_languages(prose, question_text)
    for sentence, cited in _split_cited_sentences(text, sources):
        source_text = _join_source_texts(cited)
        dates = " ".join(f"{source.sent_at.astimezone(question.time_zone):%Y %m %d %H %M}" for source in cited)
        if _has_unsupported_numbers(sentence, f"{source_text} / {user_context} / {dates}"):
            return False
        is_translation = is_in_question_language and any(
            _are_different_languages(prose, _join_source_texts([source], with_names=False)) for source in cited
        )
        if not is_translation and _has_too_many_novel_words(sentence, source_text, user_context):
            return False
    return True


def _split_cited_sentences(text: str, sources: Sequence[Source]) -> Iterator[tuple[str, Sequence[Source]]]:
    """Yield each sentence, without citations, with the sources it cites, or all `sources` if it cites none."""
    text = _LIST_MARKER.sub("", text)
    start = 0
    for end in [*(match.end() for match in SENTENCE_END.finditer(text)), len(text)]:
        sentence, start = text[start:end], end
        cited = [sources[int(citation["number"]) - 1] for citation in CITATION.finditer(sentence)]
        yield CITATION.sub("", sentence), cited or sources


def _join_source_texts(sources: Sequence[Source], *, with_names: bool = True) -> str:
    """Return the texts of `sources` and their parents, plus authors, chat titles and labels if `with_names`."""
    texts = [part.text for source in sources for part in (source.parent, source) if part]
    names = [name for source in sources for name in (source.author, source.chat.title, source.label or "")]
    return " / ".join(texts + names if with_names else texts)


def _is_repetitive(prose: str) -> bool:
    """Return whether any 4-gram occurs more than three times in `prose`."""
    tokens = tokenize_text(prose)
    ngram_counts = Counter(zip(tokens, tokens[1:], tokens[2:], tokens[3:], strict=False))
    return max(ngram_counts.values(), default=0) > 3


def _is_question_echo(prose: str, question: Question) -> bool:
    """Return whether `prose` has no words, or exactly those of `question`."""
    return tokenize_text(prose) in ([], tokenize_text(question.text))


def _has_unsupported_numbers(sentence: str, supporting_text: str) -> bool:
    """Return whether `sentence` has a number that `supporting_text` lacks, ignoring thousands separators."""
    allowed = _extract_numbers(supporting_text) | _extract_numbers(_THOUSANDS_SEPARATOR.sub("", supporting_text))
    return not (
        _extract_numbers(sentence) <= allowed or _extract_numbers(_THOUSANDS_SEPARATOR.sub("", sentence)) <= allowed
    )


def _extract_numbers(text: str) -> set[str]:
    """Return the digit runs of `text` as ASCII digits without leading zeros."""
    return {"".join(str(int(digit)) for digit in number).lstrip("0") for number in _NUMBER.findall(text)}


def _has_too_many_novel_words(sentence: str, source_text: str, user_context: str) -> bool:
    """Return whether the unsupported words of `sentence` outnumber its source words by more than the allowance."""
    source_terms, context_terms = (
        set[str]().union(*_extract_content_terms(text)) for text in (source_text, user_context)
    )
    content_words = _extract_content_terms(sentence)
    supported_count = sum(1 for terms in content_words if terms & source_terms)
    novel_count = sum(1 for terms in content_words if not terms & source_terms and not terms & context_terms)
    return novel_count > _NOVEL_WORD_ALLOWANCE + supported_count


def _extract_content_terms(text: str) -> list[set[str]]:
    """Return the index terms of each content word. In unspaced scripts, two characters count as a word."""
    terms_by_word = []
    for word in tokenize_text(text):
        if is_unspaced_script(word):
            terms_by_word += [
                set(get_index_terms(word[max(0, offset - 1) : offset + 2])) for offset in range(0, len(word), 2)
            ]
        elif len(word) > 2 and word not in _NON_CONTENT_WORDS and not word.isdigit():
            terms_by_word.append(set(get_index_terms(word)))
    return terms_by_word


def _are_different_languages(text: str, other_text: str) -> bool:
    """Return whether the two texts differ in script or language; False if undetermined."""
    scripts = _detect_script(text), _detect_script(other_text)
    if all(scripts) and scripts[0] != scripts[1]:
        return True
    languages = _detect_languages(text), _detect_languages(other_text)
    return all(languages) and not languages[0] & languages[1]


def _detect_script(text: str) -> str:
    """Return the name of the dominant script of `text`, or "" if it has no letters.

    Latin terms and links occur in every language, so a small share of another script takes precedence.
    """
    script_counts = Counter(
        unicodedata.name(word[0], "").partition(" ")[0] for word in tokenize_text(text) if word[0].isalpha()
    )
    latin_count = script_counts.pop("LATIN", 0)
    if script_counts.keys() & {"HIRAGANA", "KATAKANA"} or regex.search(r"\p{Hiragana}", text):
        return "JAPANESE"
    if script_counts and script_counts.total() * 5 >= latin_count:
        return script_counts.most_common(1)[0][0]
    return "LATIN" if latin_count else ""


def _detect_languages(text: str) -> set[str]:
    """Return the likeliest language codes of `text`: {"unsupported"} for any other, empty if undetermined."""
    tokens = tokenize_text(text)
    hit_counts = {
        language: sum(word in function_words for word in tokens) for language, function_words in FUNCTION_WORDS.items()
    }
    max_hits = max(hit_counts.values())
    if max_hits > 1 and max_hits * _LANGUAGE_DETECTION_WORDS > len(tokens):
        return {language for language, count in hit_counts.items() if count == max_hits}
    return (
        {"unsupported"}
        if len(tokens) >= _LANGUAGE_DETECTION_WORDS and max_hits * _WORDS_PER_FALSE_HIT < len(tokens)
        else set()
    )
