"""Removes from generated text anything that Telegram would render as a link, unless a source contains it."""

from collections.abc import Iterable, Iterator

import regex

_CJK = r"\p{Han}\p{Hiragana}\p{Katakana}"
_HOST_LABEL_CHARACTER = rf"[[\w\-]--[{_CJK}]]"
_URL_CHARACTER = rf"[^\s<>\"`«»“”（）【】，。；！？、{_CJK}]"
# Each repetition is bounded, so that a long run of letters or dots takes linear time.
_HOST = (
    rf"(?:(?<!{_HOST_LABEL_CHARACTER})(?:{_HOST_LABEL_CHARACTER}{{1,255}}+\.){{1,20}}|[{_CJK}]{{1,20}}+\.)"
    rf"(?P<tld>xn--[a-z0-9-]+|[a-z]{{2,}}|[\p{{L}}--[a-z]]{{2,}})"
    r"|(?<![\d.])(?:\d{1,3}\.){3}\d{1,3}"
)
_LINK = regex.compile(
    rf"[a-z]{{2,16}}://{_URL_CHARACTER}*|\b(?:tg|ton|mailto):{_URL_CHARACTER}+"
    rf"|(?:(?<![\w.+-])[a-z0-9_.+-]{{1,64}}@)?(?:{_HOST})(?::\d+)?(?:[/?#]{_URL_CHARACTER}*)?"
    r"|(?<![a-z0-9])@[a-z0-9_]{3,}",
    regex.V1 | regex.IGNORECASE,
)
_TRAILING_PUNCTUATION = regex.compile(r"(?r)(?:[.,;:!?'*)…]|\[\d+\])*\Z")
_URL_PARTS = regex.compile(r"(?:https?://)?(?:www\.)?(?P<host>[^/?#]*)(?P<rest>.*)", regex.IGNORECASE)
# Common after a dot in prose, and no top-level domains.
_FILE_EXTENSIONS = regex.compile(r"js|jsonl?|txt|ya?ml|toml|xml|html|css|csv|ini|conf|log|exe|jar|apk|pdf|png|jpe?g")
_PLACEHOLDER = "…"


def remove_unknown_links(text: str, passages: Iterable[str]) -> str:
    """Replace with an ellipsis each URL, domain, e-mail address and @name that occurs in none of `passages`."""
    known_links = set()
    for passage in passages:
        for host, rest in extract_links(passage):
            known_links |= {(host, rest), (host, "")}

    def replace_link(match: regex.Match[str]) -> str:
        link = _strip_trailing_punctuation(match[0])
        is_file_name = link.endswith(f".{match['tld']}") and _FILE_EXTENSIONS.fullmatch(match["tld"] or "")
        if _split_link(link) in known_links or (is_file_name and not set(link) & set("/?#@")):
            return match[0]
        return _PLACEHOLDER + match[0][len(link) :]

    return _LINK.sub(replace_link, text)


def extract_links(text: str) -> Iterator[tuple[str, str]]:
    """Yield the host and the path of each URL, bare domain, e-mail address and @name in `text`."""
    for match in _LINK.finditer(text):
        yield _split_link(_strip_trailing_punctuation(match[0]))


def _strip_trailing_punctuation(link: str) -> str:
    """Return `link` without trailing punctuation and citations."""
    return _TRAILING_PUNCTUATION.sub("", link)


def _split_link(link: str) -> tuple[str, str]:
    """Return the lower-case host of `link`, without scheme and "www.", and the rest without a trailing slash."""
    parts = _URL_PARTS.fullmatch(link)
    return (parts["host"].lower(), parts["rest"].rstrip("/")) if parts else (link, "")
