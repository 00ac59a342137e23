"""Loads the IRC logs and Telegram chats on which the thread model is trained."""

import csv
import gzip
import json
import random
import re
import tarfile
from collections import defaultdict
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from pathlib import Path
from zlib import crc32

from backscroll.core.models.records import NO_TOPIC, Burst, Message, MessageId
from backscroll.ingestion.indexing.bursts import group_bursts

_IRC_LINE = re.compile(r"\[(\d\d):(\d\d)\] +(?:<([^>]*)>|\* (\S+)|(\S+)) ?(.*)")
_NICK_PREFIX = re.compile(r"([^\s:,]+)[\s:,]*(.*)")
_EPOCH = datetime(2020, 1, 1, tzinfo=UTC)
CHATS = ("loadtest-ru", "crypto-en")


@dataclass(frozen=True)
class LabelledLog:
    """A chat log's bursts and their labelled reply links."""

    bursts: list[Burst]
    parents: dict[int, set[int]]
    """The labelled parents of messages, by id. A message that starts a conversation is its own parent."""


def read_irc_logs(data_directory: Path, split: str) -> list[LabelledLog]:
    """Return the labelled IRC logs of the dataset split `split`."""
    with tarfile.open(data_directory / "threads/irc-train-dev.tar.gz") as archive:
        files = {
            member.name: archive.extractfile(member).read().decode()
            for member in archive
            if member.isfile() and Path(member.name).parent.name == split
        }
    return [
        LabelledLog(_parse_irc_bursts(files[name]), _parse_irc_parents(files[name.replace(".ascii.", ".annotation.")]))
        for name in sorted(files)
        if name.endswith(".ascii.txt")
    ]


def _parse_irc_bursts(text: str) -> list[Burst]:
    """Return one burst per message line, with the line number as its id. Joins and renames produce no burst."""
    bursts = []
    minutes = 0
    for line_number, line in enumerate(text.split("\n")):
        if match := _IRC_LINE.match(line):
            # Some logs have a twelve-hour clock.
            minutes += (int(match[1]) * 60 + int(match[2]) - minutes) % (12 * 60)
            nick = match[3] or match[4] or match[5] or ""
            sent_at = _EPOCH + timedelta(minutes=minutes)
            message = Message(MessageId(line_number), sent_at, crc32(nick.encode()), nick, match[6], sender_handle=nick)
            bursts.append(Burst((message,)))
    return bursts


def _parse_irc_parents(text: str) -> dict[int, set[int]]:
    """Parse an annotation file and return the parent line numbers of each line."""
    parents = defaultdict(set)
    for line in text.splitlines():
        parent, child = sorted(map(int, line.split()[:2]))
        parents[child].add(parent)
    return dict(parents)


def simulate_telegram_log(log: LabelledLog, rng: random.Random) -> LabelledLog:
    """Return `log` augmented to resemble Telegram: slower, grouped into bursts, with few "nick:" prefixes.

    Some prefixes become replies, more often when the parent is distant. A few become @handles. The rest are
    dropped, which gives labelled examples of answers that mention no user.
    """
    time_scale = rng.choice((1, 2, 4, 10))
    nicks = {burst.first_message.id: burst.first_message.sender_name.casefold() for burst in log.bursts}
    seconds = sorted((burst.first_message.sent_at - _EPOCH).total_seconds() + rng.random() * 60 for burst in log.bursts)
    messages = []
    for burst, offset_seconds in zip(log.bursts, seconds, strict=True):
        message = replace(burst.first_message, sent_at=_EPOCH + timedelta(seconds=offset_seconds * time_scale))
        if (prefix := _NICK_PREFIX.match(message.text)) and rng.random() < 0.95:
            addressed_parents = [
                parent for parent in log.parents.get(message.id, ()) if nicks.get(parent) == prefix[1].casefold()
            ]
            if addressed_parents and max(addressed_parents) != message.id:
                if rng.random() < (0.5 if message.id - max(addressed_parents) <= 3 else 0.75):
                    message = replace(message, text=prefix[2], reply_to=MessageId(max(addressed_parents)))
                else:
                    handle = f"@{prefix[1]} " if rng.random() < 0.2 else ""
                    message = replace(message, text=handle + prefix[2])
        messages.append(message)
    return LabelledLog(group_bursts(messages), log.parents)


def read_telegram_topics(data_directory: Path, chat: str) -> list[list[Burst]]:
    """Read the export of `chat` and return the bursts of each topic."""
    entries = json.loads(gzip.decompress((data_directory / f"chats/{chat}.json.gz").read_bytes()))["messages"]
    topic_by_message_id = {}
    topics = defaultdict(list)
    for entry in entries:
        reply_to = entry.get("reply_to_message_id")
        topic = topic_by_message_id[entry["id"]] = (
            entry["id"] if "title" in entry else topic_by_message_id.get(reply_to, NO_TOPIC)
        )
        if entry["type"] == "message":
            topics[topic].append(
                Message(
                    id=entry["id"],
                    sent_at=datetime.fromtimestamp(int(entry["date_unixtime"]), UTC),
                    sender_id=crc32(entry["from_id"].encode()),
                    sender_name=entry["from"] or "",
                    text="".join(entity["text"] for entity in entry["text_entities"]),
                    reply_to=None if reply_to == topic else reply_to,
                    topic=topic,
                    forwarded_from=entry.get("forwarded_from"),
                )
            )
    return [group_bursts(messages) for messages in topics.values()]


def read_labels(chat: str, *, held_out: bool) -> dict[int, set[int]]:
    """Return the model-labelled parents of bursts without a reply link. Alternate segments are `held_out`."""
    with Path(__file__).with_name("thread_labels.csv").open() as file:
        return {
            int(row["message"]): {int(row["parent"])}
            for row in csv.DictReader(file)
            if row["chat"] == chat and int(row["stretch"]) % 2 == held_out
        }


def find_maskable_replies(bursts: list[Burst]) -> dict[int, int]:
    """Return {burst index: parent index} for replies that would stay separate bursts without their reply link."""
    index_by_message_id = {message.id: index for index, burst in enumerate(bursts) for message in burst.messages}
    return {
        index: parent
        for index, burst in enumerate(bursts)
        if (parent := index_by_message_id.get(burst.first_message.reply_to, index)) < index
        and len(group_bursts([*bursts[index - 1].messages, remove_reply_link(burst).first_message])) > 1
    }


def remove_reply_link(burst: Burst) -> Burst:
    """Return a copy of `burst` whose messages have no `reply_to`."""
    return Burst(tuple(replace(message, reply_to=None) for message in burst.messages))


def get_holdout_start(bursts: list[Burst]) -> int:
    """Return the index at which the held-out last tenth of `bursts` starts."""
    return len(bursts) * 9 // 10
