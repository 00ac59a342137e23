"""Lists the chats in a JSON or HTML export and streams their records."""

import math
from collections import Counter, defaultdict
from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path, PurePosixPath
from typing import Any

import ijson

from backscroll.core.errors import BackscrollError, ExportError, ExportErrorCode
from backscroll.core.models.records import Chat, ChatKind, to_bot_api_channel_id
from backscroll.core.models.senders import derive_sender_id
from backscroll.core.text.message_text import sanitize_text
from backscroll.ingestion.exports import html_parser
from backscroll.ingestion.exports.archive import (
    ACCOUNT_INDEX_FILE,
    EXPORT_HINT,
    ExportArchive,
    get_page_number,
    group_pages_by_directory,
    open_export_archive,
)
from backscroll.ingestion.exports.html_pages import find_pages, stream_pages
from backscroll.ingestion.exports.json_parser import MAX_RECORD_BYTES, JsonStream, open_json_stream

_SINGLE_CHAT_PREFIX = ""
_ACCOUNT_LIST_PREFIXES = ("chats.list.item", "left_chats.list.item")
_HEADER_FIELDS = ("name", "type", "id")
_MAX_TITLE_LENGTH = 255
_MAX_CHATS = 100_000
_KINDS = {"private_group": ChatKind.BASIC_GROUP} | {
    f"{access}_{kind}": kind for access in ("private", "public") for kind in (ChatKind.SUPERGROUP, ChatKind.CHANNEL)
}
_HTML_KINDS = {"group": ChatKind.SUPERGROUP, "channel": ChatKind.CHANNEL}


@dataclass(frozen=True, slots=True)
class ExportedChat:
    """A chat in an export: its identity and the location of its records."""

    path: Path
    files: tuple[PurePosixPath, ...]
    """The JSON file or the HTML pages, relative to `path`."""
    title: str
    kind: ChatKind
    telegram_id: int
    """HTML has no id, so there it is derived from the title, and `kind` is inferred from the pages."""
    is_html: bool = False
    is_from_account: bool = False
    list_prefix: str = _SINGLE_CHAT_PREFIX
    first_record: int = 0
    end_record: int | None = None
    """With `first_record`, this chat's range among the records of all chats under `list_prefix`."""

    def is_export_of(self, chat: Chat) -> bool:
        """Return whether this is an export of `chat`. Before April 2021, exports added 2**33 to a group's id."""
        return self.telegram_id in (chat.telegram_id, chat.telegram_id - 2**33)

    def bind_to_chat(self, chat: Chat | None) -> ExportedChat:
        """Return an HTML export with the id and kind of the target `chat`; a JSON export unchanged.

        Without `chat`, an HTML export becomes a personal chat: readable by the operator only, and without links.
        """
        if not self.is_html:
            return self
        if not chat:
            return replace(self, kind=ChatKind.PERSONAL)
        kind = self.kind if self.kind == ChatKind.BASIC_GROUP else chat.kind
        return replace(self, telegram_id=chat.telegram_id, kind=kind)


def list_exported_chats(path: Path) -> list[ExportedChat]:
    """Return the chats in the export at `path`.

    Raise ExportError if it has none or too many. Only the header of a single-chat JSON file is read; an account
    export is read in full.
    """
    with open_export_archive(path) as archive:
        main_file = archive.find_main_file()
        with archive.open(main_file) as text:
            is_html = next(filter(None, map(str.lstrip, text)), "").startswith("<")
        if is_html:
            chats = (
                _list_html_account_chats(path, archive, main_file)
                if main_file.name == ACCOUNT_INDEX_FILE
                else [_read_html_chat(path, archive, main_file)]
            )
        else:
            with open_json_stream(archive, main_file) as stream:
                chats = list(islice(_scan_json_chats(path, main_file, stream), _MAX_CHATS + 1))
    if len(chats) > _MAX_CHATS:
        raise ExportError(
            f"{text.name} lists over {_MAX_CHATS:,} chats: export them one by one.", ExportErrorCode.TOO_LARGE
        )
    if not chats:
        raise ExportError(f"{text.name} holds no Telegram chat. {EXPORT_HINT}", ExportErrorCode.NO_EXPORT)
    return chats


def list_all_chats(paths: Sequence[Path]) -> list[ExportedChat]:
    """Return the chats of all exports in `paths`. Sibling `messages*.html` pages count as one export."""
    distinct_paths = {path.parent / "*" if get_page_number(path) else path: path for path in paths}
    return [chat for path in distinct_paths.values() for chat in list_exported_chats(path)]


def select_chats(chats: Sequence[ExportedChat], names: Sequence[str]) -> list[ExportedChat]:
    """Return the `chats` whose title or id is in `names`, or all of them if `names` is empty.

    Raise BackscrollError for an unknown or ambiguous name, or for an account export without `names`.
    """
    if not names and not any(chat.is_from_account for chat in chats):
        return list(chats)
    group_titles = dict.fromkeys(
        chat.title for chat in chats if chat.kind != ChatKind.PERSONAL or not chat.is_from_account
    )
    hint = f"Its groups and channels: {', '.join(map(repr, group_titles)) or 'none'}."
    if not names:
        personal_hint = " A personal chat is imported only when it is named." * (len(group_titles) < len(chats))
        raise BackscrollError(
            f"This is the export of a whole account: name the chats to import with --chat.{personal_hint} {hint}"
        )
    selected = []
    for name in dict.fromkeys(names):
        matches = [chat for chat in chats if name.strip().casefold() in (chat.title.casefold(), str(chat.telegram_id))]
        if not matches:
            raise BackscrollError(f"The export has no chat called {name!r}. {hint}")
        if len({chat.telegram_id for chat in matches}) > 1:
            ids = ", ".join(f"{chat.telegram_id} ({chat.kind.replace('_', ' ')})" for chat in matches)
            raise BackscrollError(f"Several chats are called {name!r}: give --chat one of the ids {ids}.")
        selected.extend(matches)
    return list(dict.fromkeys(selected))


def stream_records(chat: ExportedChat) -> Generator[tuple[Any, float]]:
    """Yield each raw record of `chat` with the fraction of the chat read so far."""
    with open_export_archive(chat.path) as archive:
        yield from _stream_html_records(chat, archive) if chat.is_html else _stream_json_records(chat, archive)


def _stream_json_records(chat: ExportedChat, archive: ExportArchive) -> Iterator[tuple[Any, float]]:
    """Yield each record of a JSON export's `chat` with the fraction read."""
    first, end = chat.first_record, chat.end_record
    with open_json_stream(archive, chat.files[0]) as stream:
        # An account export passed this limit when it was scanned, and has long ranges without a record.
        stream.remaining_bytes = byte_limit = math.inf if chat.is_from_account else MAX_RECORD_BYTES
        records = ijson.items(stream, f"{chat.list_prefix}.messages.item".lstrip("."))
        for count, record in enumerate(islice(records, first, end), start=1):
            stream.remaining_bytes = byte_limit
            yield record, count / (end - first) if end else stream.text.fraction_read


def _stream_html_records(chat: ExportedChat, archive: ExportArchive) -> Iterator[tuple[Any, float]]:
    """Yield each record of an HTML export's `chat` with the fraction read.

    HTML has no edit times, so the last message's date, when every text was current, is used as "edited".
    """
    dates = [
        record["date"] for record in html_parser.read_page(archive, chat.files[-1]).parse_records() if "date" in record
    ]
    for record, fraction in stream_pages(archive, chat.files):
        if dates and ("text" in record or "poll" in record) and not record.get("may_be_incomplete"):
            record["edited"] = dates[-1]
        yield record, fraction


def _read_html_chat(path: Path, archive: ExportArchive, main_file: PurePosixPath) -> ExportedChat:
    """Return the chat of a single-chat HTML export, identified from its first and last pages."""
    files = find_pages(archive, main_file, archive.list_files())
    boundary_pages = [html_parser.read_page(archive, file) for file in dict.fromkeys([files[0], files[-1]])]
    is_basic = html_parser.is_basic_group_export([record for page in boundary_pages for record in page.parse_records()])
    title = _sanitize_title(boundary_pages[0].title or "Chat")
    kind = ChatKind.BASIC_GROUP if is_basic else ChatKind.SUPERGROUP
    return ExportedChat(path, files, title, kind, -derive_sender_id(title), True, boundary_pages[0].is_from_account)


def _list_html_account_chats(path: Path, archive: ExportArchive, main_file: PurePosixPath) -> list[ExportedChat]:
    """Return the chats of an HTML account export that have pages."""
    names = archive.list_files()
    pages, index_file = group_pages_by_directory(names), main_file.parent / "lists/chats.html"
    entries = list(html_parser.list_account_chats(archive, index_file)) if index_file in names else []
    names_by_directory = defaultdict(list)
    for name in names:
        names_by_directory[name.parent].append(name)
    title_counts = Counter(title.casefold() for _, title, _ in entries)
    return [
        ExportedChat(
            path,
            find_pages(archive, files[0], names_by_directory[files[0].parent]),
            _sanitize_title(title or "Chat"),
            _HTML_KINDS.get(kind, ChatKind.PERSONAL),
            -derive_sender_id(title + directory * (title_counts[title.casefold()] > 1)),
            is_html=True,
            is_from_account=True,
        )
        for directory, title, kind in entries
        if (files := pages.get(main_file.parent / "chats" / directory))
    ]


def _scan_json_chats(path: Path, file: PurePosixPath, stream: JsonStream) -> Iterator[ExportedChat]:
    """Yield the chats in a JSON export, each with its record range in an account export."""
    list_prefixes = (_SINGLE_CHAT_PREFIX, *_ACCOUNT_LIST_PREFIXES)
    fields = {
        f"{name}.{field}".lstrip("."): (name, field)
        for name in list_prefixes
        for field in (*_HEADER_FIELDS, "messages")
    }
    record_paths = {f"{name}.messages.item": name for name in _ACCOUNT_LIST_PREFIXES}
    headers: dict[str, dict[str, Any]] = {name: {} for name in list_prefixes}
    first_record, record_count = dict.fromkeys(_ACCOUNT_LIST_PREFIXES, 0), dict.fromkeys(_ACCOUNT_LIST_PREFIXES, 0)
    for prefix, event, value in ijson.parse(stream):
        stream.remaining_bytes = MAX_RECORD_BYTES
        if prefix in record_paths:
            record_count[record_paths[prefix]] += event not in ("map_key", "end_map", "end_array")
        elif prefix in fields:
            name, field = fields[prefix]
            headers[name][field] = value
            if len(headers[_SINGLE_CHAT_PREFIX]) > len(_HEADER_FIELDS):
                break
        elif prefix in first_record and event == "end_map":
            chat = _parse_chat_header(path, file, headers[prefix])
            yield replace(
                chat,
                is_from_account=True,
                list_prefix=prefix,
                first_record=first_record[prefix],
                end_record=record_count[prefix],
            )
            headers[prefix], first_record[prefix] = {}, record_count[prefix]
    if "messages" in headers[_SINGLE_CHAT_PREFIX]:
        yield _parse_chat_header(path, file, headers[_SINGLE_CHAT_PREFIX])


def _parse_chat_header(path: Path, file: PurePosixPath, header: dict[str, Any]) -> ExportedChat:
    """Return the chat that a JSON `header` describes. Raise ExportError if it has no valid id or type."""
    bare_id, type_name = header.get("id"), header.get("type")
    if not isinstance(bare_id, int) or not isinstance(type_name, str) or not 0 <= bare_id < 2**51:
        raise ExportError(
            f"{file.name} is not a Telegram export: a chat in it has no id or no type.", ExportErrorCode.NO_EXPORT
        )
    kind = _KINDS.get(type_name, ChatKind.PERSONAL)
    telegram_id = {ChatKind.PERSONAL: bare_id, ChatKind.BASIC_GROUP: -bare_id}.get(kind, to_bot_api_channel_id(bare_id))
    title = (
        _sanitize_title(str(header.get("name") or ""))
        or _sanitize_title(type_name.replace("_", " ").capitalize())
        or "Chat"
    )
    return ExportedChat(path, (file,), title, kind, telegram_id)


def _sanitize_title(name: str) -> str:
    """Return `name` without unstorable characters, stripped and truncated to `_MAX_TITLE_LENGTH`."""
    return sanitize_text(name).strip()[:_MAX_TITLE_LENGTH]
