"""Parses Telegram Desktop's HTML pages into records in the format of its JSON export."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Any

from selectolax.lexbor import LexborHTMLParser, LexborNode

from backscroll.core.errors import ExportError, ExportErrorCode
from backscroll.core.text.spans import split_by_spans
from backscroll.core.text.spoilers import locate_spoilers
from backscroll.ingestion.exports.archive import EXPORT_HINT, ExportArchive

MAX_PAGE_LENGTH = 64 * 2**20
"""In characters. A page holds 1,000 messages."""
_MAX_TAGS = 10_000
"""Per message. Parsing time is quadratic in the nesting depth."""
_MIN_DAY_SEPARATOR_ID = -(10**8)
"""Day separators count down from -1. Messages from before an upgrade lie near -1,000,000,000."""

_MESSAGE_START = re.compile(r"""<div\s[^<>]{0,200}?\bid=["']?message(-?[0-9]{1,12})\b""", re.IGNORECASE)
_LINE_BREAK = re.compile(r"<br\s?/?>", re.IGNORECASE)
# The export turns this very character into a line break, so it cannot be part of a text.
_LINE_BREAK_MARKER = "\u2028"
_DATE = re.compile(r"(\d\d)\.(\d\d)\.(\d{4}) (\d\d:\d\d:\d\d)(?: UTC([+-]\d\d:\d\d))?")
_VIA_BOT = re.compile(r" via @\w+$")
_MESSAGE_ANCHOR = re.compile(r"#go_to_message(-?[0-9]{1,12})$")
_SCHEME = re.compile(r"[a-z][a-z0-9+.-]*:", re.IGNORECASE)
_TOPIC = re.compile(r"[^«]* created topic «(.*)»")
_BASIC_GROUP_EVENT = re.compile(r"^[^«]* (?:created group «|converted this group to a supergroup$)")
_ENTITY_TYPES = {False: "plain", True: "spoiler"}
_MAX_ENTITY_DEPTH = 16
"""More than Telegram has kinds of formatting to nest. The limit keeps the time linear."""
_NAMED_MEDIA = "a.media_audio_file, a.video_file_wrap, a.animated_wrap, a.media_video"


@dataclass(frozen=True, slots=True)
class ExportPage:
    """One HTML page of an export."""

    name: str
    title: str
    is_from_account: bool
    html: str
    complete_length: int
    """The offset at which the last complete message ends."""

    @property
    def is_truncated(self) -> bool:
        """Whether the page ends before its closing tag."""
        return self.complete_length < len(self.html)

    def parse_records(self) -> Iterator[dict[str, Any]]:
        """Yield a record for each complete message and service event on the page, skipping day separators."""
        starts = list(_MESSAGE_START.finditer(self.html, 0, self.complete_length))
        ends = [*(start.start() for start in starts[1:]), self.complete_length]
        previous: dict[str, Any] = {}
        for start, end in zip(starts, ends, strict=False):
            if not _MIN_DAY_SEPARATOR_ID < (message_number := int(start[1])) < 0:
                record = {"id": message_number} | _parse_record(
                    _LINE_BREAK.sub(_LINE_BREAK_MARKER, self.html[start.start() : end]), previous
                )
                previous = record if "from" in record else previous
                yield record


def read_page(archive: ExportArchive, file: PurePosixPath) -> ExportPage:
    """Read `file` as an export page. Raise ExportError if it is not one."""
    name, html = _read_page_text(archive, file)
    starts = [start.start() for start in _MESSAGE_START.finditer(html)]
    head = _parse_html(html[: starts[0]] if starts else html)
    title = head and head.css_first(".page_header .text")
    if not (head and title and head.css_first(".chat_page")):
        raise ExportError(
            f"{name} is a web page, but no page of a Telegram export. {EXPORT_HINT}", ExportErrorCode.NO_EXPORT
        )
    is_complete = "</html>" in html[starts[-1] if starts else 0 :].lower()
    complete_length = len(html) if is_complete else starts[-1] if starts else 0
    return ExportPage(name, _extract_text(title), bool(head.css_first(".page_header a[href]")), html, complete_length)


def is_basic_group_export(records: Sequence[dict[str, Any]]) -> bool:
    """Return whether `records` have a basic group event with a positive id.

    In a supergroup's export such events predate the upgrade and have negative ids.
    """
    return any(record["id"] > 0 and record.get("action") == "basic_group_event" for record in records)


def list_account_chats(archive: ExportArchive, file: PurePosixPath) -> Iterator[tuple[str, str, str]]:
    """Yield the directory, title and type (group, channel, private or bot) of each chat in lists/chats.html."""
    _, html = _read_page_text(archive, file)
    for entry in re.split(r"(?=<a\s)", html, flags=re.IGNORECASE):
        link = (parsed := _parse_html(entry)) and parsed.css_first("a.entry[href]")
        if link and (name := link.css_first(".name")) and (kind := link.css_first(".info")):
            yield PurePosixPath(link.attributes["href"] or "").parent.name, _extract_text(name), _extract_text(kind)


def _read_page_text(archive: ExportArchive, file: PurePosixPath) -> tuple[str, str]:
    """Return the display name and content of `file`. Raise ExportError if it exceeds `MAX_PAGE_LENGTH`."""
    with archive.open(file) as text:
        chunks, length = [], 0
        for chunk in text:
            chunks.append(chunk)
            if (length := length + len(chunk)) > MAX_PAGE_LENGTH:
                raise ExportError(
                    f"{text.name} is over {MAX_PAGE_LENGTH >> 20} MiB, as no page of an export is.",
                    ExportErrorCode.TOO_LARGE,
                )
        return text.name, "".join(chunks)


def _parse_html(html: str) -> LexborHTMLParser | None:
    """Return the parsed `html`, or None if it has more than `_MAX_TAGS` tags."""
    return LexborHTMLParser(html) if html.count("<") <= _MAX_TAGS else None


def _parse_record(html: str, previous: dict[str, Any]) -> dict[str, Any]:
    """Return the record for one message's `html`, empty if unparsable. A missing sender is that of `previous`."""
    body = (parsed := _parse_html(html)) and parsed.css_first("div.message > div.body")
    if not body or not body.parent:
        return {}
    if "service" in _get_css_classes(body.parent):
        return _parse_service_event(body)
    if body.css_first(".media_call"):
        return {"type": "service"}
    fields = _index_children_by_class(body)
    date = "date" in fields and _DATE.fullmatch(fields["date"].attributes.get("title") or "")
    if not date:
        return {}
    record = {
        "type": "message",
        "date": f"{date[3]}-{date[2]}-{date[1]}T{date[4]}{date[5] or ''}",
        "from": _extract_sender_name(fields) or previous.get("from"),
    }
    if "forwarded" in fields:
        forwarded = _index_children_by_class(fields["forwarded"])
        record["forwarded_from"] = _extract_sender_name(forwarded) or previous.get("forwarded_from")
        fields |= forwarded
    return record | _parse_content(fields)


def _index_children_by_class(body: LexborNode) -> dict[str, LexborNode]:
    """Return the children of `body` by CSS class. The last one wins: the forwarded body, not its avatar."""
    return {name: child for child in body.iter() for name in _get_css_classes(child)}


def _parse_content(fields: dict[str, LexborNode]) -> dict[str, Any]:
    """Return the text, reply, reaction and media keys of a record from a message's `fields`."""
    content: dict[str, Any] = {}
    if text := fields.get("text"):
        content["text"] = _parse_entities(text)
    if reply := fields.get("reply_to"):
        content["reply_to_message_id"] = _extract_linked_message_number(reply)
    if reactions := fields.get("reactions"):
        content["reactions"] = [{"count": _parse_reaction_count(reaction)} for reaction in reactions.css(".reaction")]
    return content | (_parse_media(fields["media_wrap"]) if "media_wrap" in fields else {})


def _parse_entities(text: LexborNode) -> list[dict[str, str]]:
    """Return the message's `text` as the JSON export has it: as typed entities, followed by its hidden links."""
    body, spoilers = _extract_text(text), text.css(".spoiler")
    entities = [{"text": body}]
    if spoilers:
        leaves = (node for node in text.traverse(include_text=True) if node.is_text_node)
        spans = locate_spoilers(body, [(leaf.text_content or "", _is_in_spoiler(leaf)) for leaf in leaves])
        entities = [{"text": part, "type": _ENTITY_TYPES[is_hidden]} for part, is_hidden in split_by_spans(body, spans)]
    for link, href in _extract_hidden_links(text):
        is_hidden = bool(spoilers and (_is_in_spoiler(link) or link.css_first(".spoiler")))
        entities.append({"text": "", "href": href, "type": _ENTITY_TYPES[is_hidden]})
    return entities


def _is_in_spoiler(node: LexborNode) -> bool:
    """Return whether one of the `_MAX_ENTITY_DEPTH` nearest ancestors of `node` is a spoiler."""
    ancestor = node.parent
    for _ in range(_MAX_ENTITY_DEPTH):
        if not ancestor or not ancestor.is_element_node:
            break
        if "spoiler" in _get_css_classes(ancestor):
            return True
        ancestor = ancestor.parent
    return False


def _parse_media(media: LexborNode) -> dict[str, Any]:
    """Return the record keys for the poll, file or other attachment in `media`."""
    if question := media.css_first(".media_poll .question"):
        answers = [{"text": _extract_text(answer, deep=False).removeprefix("- ")} for answer in media.css(".answer")]
        return {"poll": {"question": _extract_text(question), "answers": answers}}
    if title := media.css_first(".media_file .title"):
        return {"file_name": name} if (name := _extract_text(title)) != "File" else {}
    if link := media.css_first(_NAMED_MEDIA):
        return {"file": link.attributes.get("href")}
    return {"may_be_incomplete": bool(media.css_first(".media_audio_file, .media_video"))}


def _parse_service_event(body: LexborNode) -> dict[str, Any]:
    """Return the record for a service message or an unsupported message."""
    text = _extract_text(body)
    if text.startswith("This message is not supported"):
        return {"type": "unsupported"}
    if (pinned_number := _extract_linked_message_number(body)) and text.endswith("pinned this message"):
        return {"type": "service", "action": "pin_message", "message_id": pinned_number}
    if topic := _TOPIC.fullmatch(text):
        return {"type": "service", "action": "topic_created", "title": topic[1]}
    return {"type": "service", "action": "basic_group_event" if _BASIC_GROUP_EVENT.search(text) else None}


def _extract_hidden_links(text: LexborNode) -> Iterator[tuple[LexborNode, str]]:
    """Yield the node and the URL of each text link in `text`.

    Mentions, e-mail addresses, phone numbers and custom emoji are skipped: they are links only in the HTML.
    """
    for link in text.css("a[href]"):
        href, label = link.attributes["href"] or "", _extract_text(link)
        is_mention = label.startswith("@") and href in (f"https://t.me/{label[1:]}", f"https://telegram.me/{label[1:]}")
        if _SCHEME.match(href) and not is_mention and href not in (f"mailto:{label}", f"tel:{label}"):
            yield link, href


def _extract_sender_name(fields: dict[str, LexborNode]) -> str | None:
    """Return the sender's name in `fields` without a "via @bot" suffix, or None if absent."""
    return _VIA_BOT.sub("", _extract_text(fields["from_name"], deep=False)).strip() if "from_name" in fields else None


def _extract_linked_message_number(node: LexborNode) -> int | None:
    """Return the number of the message that the first link in `node` points to, or None."""
    link = node.css_first("a[href]")
    return int(match[1]) if link and (match := _MESSAGE_ANCHOR.search(link.attributes["href"] or "")) else None


def _parse_reaction_count(reaction: LexborNode) -> int:
    """Return the count of `reaction`. A small count is rendered as avatars instead of a number."""
    count_node = reaction.css_first(".count")
    return (
        int(digits)
        if count_node and (digits := _extract_text(count_node)[:9]).isdecimal()
        else len(reaction.css(".userpic"))
    )


def _get_css_classes(node: LexborNode) -> list[str]:
    """Return the CSS classes of `node`."""
    return (node.attributes.get("class") or "").split()


def _extract_text(node: LexborNode, *, deep: bool = True) -> str:
    """Return the text of `node`. Newlines in the HTML source are formatting; only <br> tags become line breaks."""
    lines = (line.strip(" \t") for line in node.text(deep=deep).split("\n"))
    return " ".join(filter(None, lines)).replace(_LINE_BREAK_MARKER, "\n")
