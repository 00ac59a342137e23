"""Chat histories for a fault run: segments of real exports, or generated messages."""

import gzip
import json
from dataclasses import dataclass
from itertools import cycle, islice

from tests.fakes.loopback import split_words

_VOCABULARY = """oven flour starter crust rye butter proof steam knead scale timer basket yeast salt loaf dough
    тесто мука печь закваска horno harina masa 面粉 烤箱""".split()  # noqa: SIM905
_START_TIMESTAMP = 1_700_000_000


@dataclass(frozen=True)
class HistoryMessage:
    """A message to replay."""

    id: int
    timestamp: int
    sender: str
    text: str
    reply_to: int | None


def generate_histories(rng, chat_count, length):
    """Return `chat_count` random histories of `length` messages."""

    def generate_messages():
        timestamp = _START_TIMESTAMP
        for id in range(1, length + 1):
            timestamp += rng.choice([0, 5, 40, 900])
            text = " ".join(rng.choices(_VOCABULARY, k=rng.choice([2, 6, 12, 250]))) + rng.choice("?.!")
            parent = rng.randint(id - 8, id - 1) if rng.random() < 0.4 else None
            yield HistoryMessage(id, timestamp, rng.choice(["Ann", "Ben", "Cat", "Дима"]), text, parent)

    return [list(generate_messages()) for _ in range(chat_count)]


def sample_real_histories(rng, chat_count, length, export_directory):
    """Return `chat_count` disjoint segments of `length` messages, taken round-robin from the exported chats."""
    segments = []
    for path in sorted(export_directory.glob("*.json*")):
        with (gzip.open if path.suffix == ".gz" else open)(path, "rb") as stream:
            export = json.load(stream)
        for chat in export["chats"]["list"] if "chats" in export else [export]:
            messages = [message for record in chat["messages"] if (message := _parse_record(record))]
            starts = range(0, len(messages) - length + 1, length)
            segments.append([messages[start : start + length] for start in rng.sample(starts, len(starts))])
    if sum(map(len, segments)) < chat_count:
        raise SystemExit(f"{export_directory} has fewer than {chat_count} segments of {length} messages.")
    return list(islice((remaining.pop() for remaining in cycle(segments) if remaining), chat_count))


def _parse_record(record):
    """Return `record` as a message, or None if it has no words or is a command, which would have unplanned effects."""
    segments = record.get("text", "")
    text = "".join(segment if isinstance(segment, str) else segment["text"] for segment in segments)
    if record["type"] != "message" or not split_words(text) or text.startswith("/"):
        return None
    sender = record.get("from") or "Deleted Account"
    return HistoryMessage(record["id"], int(record["date_unixtime"]), sender, text, record.get("reply_to_message_id"))
