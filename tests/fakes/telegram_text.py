"""Telegram's parsing and validation of the text and entities of a bot's message."""

import re
from html.parser import HTMLParser

MAX_TEXT_LENGTH = 4096
MAX_ENTITIES = 100
MAX_ENTITY_BYTES = 9500

_ENTITY_TYPE_BY_TAG = {
    **dict.fromkeys(["b", "strong"], "bold"),
    **dict.fromkeys(["i", "em"], "italic"),
    **dict.fromkeys(["u", "ins"], "underline"),
    **dict.fromkeys(["s", "strike", "del"], "strikethrough"),
    "a": "text_link",
    "code": "code",
    "pre": "pre",
    "blockquote": "blockquote",
    "tg-spoiler": "spoiler",
    "tg-emoji": "custom_emoji",
    "tg-time": "date_time",
}
_ENTITY_TYPES = {
    *_ENTITY_TYPE_BY_TAG.values(),
    "expandable_blockquote",
    "text_mention",
    "mention",
    "url",
    "bot_command",
}
_AUTO_ENTITY_PATTERNS = {"mention": r"(?<![\w@])@\w{3,32}", "bot_command": r"(?<![\w/])/[a-zA-Z_]\w*(@\w+)?"}


class BotApiError(Exception):
    """An error response of the Bot API."""

    def __init__(self, description, code=400, **parameters):
        prefix = {400: "Bad Request: ", 403: "Forbidden: ", 409: "Conflict: ", 429: "Too Many Requests: "}.get(code, "")
        super().__init__(prefix + description)
        self.code, self.parameters = code, parameters


def count_utf16_units(text):
    """Return the length of `text` in UTF-16 code units."""
    return len(text.encode("utf-16-le", "surrogatepass")) // 2


def get_entity_text(text, entity):
    """Return the part of `text` that `entity` covers."""
    start = 2 * entity["offset"]
    return text.encode("utf-16-le")[start : start + 2 * entity["length"]].decode("utf-16-le")


def detect_entities(text, explicit_entities=()):
    """Yield the mentions and commands that Telegram detects in `text`, except inside code and links."""
    excluded_spans = [entity for entity in explicit_entities if entity["type"] in ("code", "pre", "text_link")]
    for entity_type, pattern in _AUTO_ENTITY_PATTERNS.items():
        for match in re.finditer(pattern, text):
            offset = count_utf16_units(text[: match.start()])
            if not any(span["offset"] <= offset < span["offset"] + span["length"] for span in excluded_spans):
                yield {"type": entity_type, "offset": offset, "length": count_utf16_units(match[0])}


def parse_message_text(text, entities, parse_mode):
    """Return the text and entities as recipients get them, or raise BotApiError."""
    if parse_mode == "HTML":
        text, entities = _MessageHtmlParser().parse_markup(text)
    elif parse_mode:
        raise BotApiError("unsupported parse_mode")
    if not text.strip():
        raise BotApiError("message text is empty")
    if len(text) > MAX_TEXT_LENGTH:
        raise BotApiError("message is too long")
    for entity in entities:
        _check_entity(text, entity)
    retained_entities = entities[:MAX_ENTITIES]
    if sum(16 + len(entity.get("url", "").encode()) for entity in retained_entities) > MAX_ENTITY_BYTES:
        raise BotApiError("ENTITIES_TOO_LONG")
    return text, [*retained_entities, *detect_entities(text, retained_entities)]


def _check_entity(text, entity):
    """Raise BotApiError if the type, range or URL of `entity` is invalid."""
    if entity["type"] not in _ENTITY_TYPES:
        raise BotApiError("can't parse MessageEntity: Unsupported type specified")
    if entity["offset"] < 0 or entity["offset"] + entity["length"] > count_utf16_units(text):
        raise BotApiError("can't parse entities: entity ends after the end of the text")
    try:
        get_entity_text(text, entity)
    except UnicodeDecodeError:
        raise BotApiError("can't parse entities: entity begins or ends in a middle of a UTF-16 symbol") from None
    if entity["type"] == "text_link" and not re.match(r"(https?|tg)://\S+$", entity.get("url", "")):
        raise BotApiError("entity URL is invalid: Wrong HTTP URL")


class _MessageHtmlParser(HTMLParser):
    """Parses the subset of HTML that Telegram accepts."""

    def parse_markup(self, markup):
        """Return the plain text and entities of `markup`, or raise BotApiError."""
        if re.search(r"<(?!/?[a-z][^<>]*>)", markup):
            raise BotApiError("can't parse entities: Unsupported start tag")
        self.text, self.entities, self.open_tags = "", [], []
        self.feed(markup)
        self.close()
        if self.open_tags:
            raise BotApiError("can't parse entities: Can't find end tag corresponding to start tag")
        return self.text, sorted(self.entities, key=lambda entity: entity["offset"])

    def handle_starttag(self, tag, attrs):
        if tag not in _ENTITY_TYPE_BY_TAG:
            raise BotApiError(f'can\'t parse entities: Unsupported start tag "{tag}"')
        link = {"url": dict(attrs).get("href", "")} if tag == "a" else {}
        self.open_tags.append((tag, {"type": _ENTITY_TYPE_BY_TAG[tag], "offset": count_utf16_units(self.text), **link}))

    def handle_endtag(self, tag):
        if not self.open_tags or self.open_tags[-1][0] != tag:
            raise BotApiError("can't parse entities: Unmatched end tag")
        _, entity = self.open_tags.pop()
        self.entities.append({**entity, "length": count_utf16_units(self.text) - entity["offset"]})

    def handle_data(self, data):
        self.text += data
