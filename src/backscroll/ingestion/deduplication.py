"""Matches incoming messages to stored ones and merges their versions."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import datetime, timedelta

from backscroll.core.models.records import NO_TOPIC, Message, MessageId, get_message_number, get_numbering
from backscroll.core.models.senders import is_name_only
from backscroll.core.text.spoilers import transfer_spoilers

MAX_TIME_ZONE_OFFSET = timedelta(hours=26)
"""The largest difference between two time zones."""
_TIME_ZONE_STEP_SECONDS = 15 * 60


def merge_versions(stored: Message, incoming: Message) -> Message:
    """Return `stored` updated from `incoming`, with the text of the latest edit.

    For other fields a live message takes precedence over an export, and an exact timestamp over an approximate
    one.
    """
    corrects_timestamp = stored.rough and not incoming.rough
    stored_age, incoming_age = _get_age_at_edit(stored), _get_age_at_edit(incoming)
    # Live updates come in order, so of two within one second the later one wins.
    is_later = incoming_age > stored_age or (incoming_age == stored_age and (incoming.live or corrects_timestamp))
    latest = incoming if is_later and not (incoming.rough and incoming.text == stored.text) else stored
    authoritative = incoming if corrects_timestamp or (incoming.live and not stored.live) else stored
    identifies_sender = corrects_timestamp or (is_name_only(stored.sender_id) and not is_name_only(incoming.sender_id))
    sent_at = incoming.sent_at if corrects_timestamp else stored.sent_at
    return replace(
        stored,
        sent_at=sent_at,
        sender_id=incoming.sender_id if identifies_sender else stored.sender_id,
        rough=stored.rough and incoming.rough,
        text=latest.text,
        spoilers=latest.spoilers or transfer_spoilers(incoming.text, incoming.spoilers, latest.text),
        edited_at=latest.edited_at and sent_at + _get_age_at_edit(latest),
        sender_name=authoritative.sender_name,
        sender_handle=authoritative.sender_handle,
        forwarded_from=stored.forwarded_from or incoming.forwarded_from,
        forwarded_from_id=stored.forwarded_from_id or incoming.forwarded_from_id,
        reply_to=authoritative.reply_to,
        # An export's topics are inferred from reply chains, which may have been broken in an earlier export.
        topic=incoming.topic if not authoritative.live and stored.topic == NO_TOPIC else authoritative.topic,
        role=max(stored.role, incoming.role),
        reactions=max(stored.reactions, incoming.reactions),
        live=authoritative.live,
    )


def can_be_same_instant(first: datetime, second: datetime) -> bool:
    """Return whether two timestamps could be the same instant read in different time zones."""
    has_same_offset = _get_quarter_hour_offset(first) == _get_quarter_hour_offset(second)
    return has_same_offset and abs(first - second) <= MAX_TIME_ZONE_OFFSET


def can_be_same_sender(first_id: int | None, second_id: int | None) -> bool:
    """Return whether two sender ids are equal, or either is derived only from a name."""
    return first_id == second_id or is_name_only(first_id) or is_name_only(second_id)


def _get_quarter_hour_offset(timestamp: datetime) -> int:
    """Return the seconds of `timestamp` past the quarter hour, which are the same in every time zone."""
    return int(timestamp.timestamp()) % _TIME_ZONE_STEP_SECONDS


def _get_age_at_edit(message: Message) -> timedelta:
    """Return the time from sending `message` to its last edit, or zero. It does not depend on the time zone."""
    return (message.edited_at or message.sent_at) - message.sent_at


class MessageIdMapper:
    """Maps a basic group's message ids to stored ones by sender, time and text.

    Every account numbers such a group differently. Use one instance per import: a reply may come many batches
    after its target.
    """

    def __init__(self) -> None:
        self._stored_ids: dict[MessageId, MessageId] = {}
        self._matched_ids: set[MessageId] = set()
        self._time_offsets = {timedelta(0)}

    def get_stored_id(self, incoming_id: MessageId) -> MessageId:
        """Return the stored id that `incoming_id` was matched to, or `incoming_id` itself."""
        return self._stored_ids.get(incoming_id, incoming_id)

    def remap_messages(self, messages: Sequence[Message], simultaneous: Sequence[Message]) -> list[Message]:
        """Return `messages` with their ids and reply targets replaced by the matching stored ids.

        `simultaneous` has the stored messages with the same timestamps.
        """
        candidates: defaultdict[tuple[int | None, datetime], list[Message]] = defaultdict(list)
        for stored in simultaneous:
            candidates[stored.sender_id, stored.sent_at].append(stored)
        known_ids = {stored.id for stored in simultaneous}
        for allow_edits in (False, True):
            for message in messages:
                if get_numbering(message.id) and message.id not in known_ids and message.id not in self._stored_ids:
                    self._match_first_candidate(message, candidates[message.sender_id, message.sent_at], allow_edits)
        return [
            replace(
                message,
                id=self.get_stored_id(message.id),
                reply_to=message.reply_to and self.get_stored_id(message.reply_to),
            )
            for message in messages
        ]

    def match_approximately(self, messages: Sequence[Message], nearby: Sequence[Message]) -> None:
        """Match `messages` to `nearby` stored ones, allowing for time zone offsets and name-only senders.

        Call this before `remap_messages`.
        """
        by_offset: defaultdict[int, list[Message]] = defaultdict(list)
        for stored in nearby:
            by_offset[_get_quarter_hour_offset(stored.sent_at)].append(stored)
        pairs = []
        for message in messages:
            same_offset = by_offset[_get_quarter_hour_offset(message.sent_at)]
            pairs.append((message, [stored for stored in same_offset if _is_approximate_match(message, stored)]))
        self._learn_time_offsets(
            (message, candidate)
            for message, candidates in pairs
            for candidate in candidates
            if candidate.text == message.text
        )
        for allow_edits in (False, True):
            for message, candidates in pairs:
                if message.id not in self._stored_ids:
                    number, sent_at = get_message_number(message.id), message.sent_at
                    aligned = [stored for stored in candidates if stored.sent_at - sent_at in self._time_offsets]
                    aligned.sort(key=lambda stored: get_message_number(stored.id) != number)
                    self._match_first_candidate(message, aligned, allow_edits)

    def _learn_time_offsets(self, equal_pairs: Iterable[tuple[Message, Message]]) -> None:
        """Record each time offset in `equal_pairs` that two distinct texts or an equal message number confirm.

        One text is not enough: it may be posted every hour.
        """
        texts: defaultdict[timedelta, set[str]] = defaultdict(set)
        for message, stored in equal_pairs:
            texts[offset := stored.sent_at - message.sent_at].add(message.text)
            if len(texts[offset]) > 1 or get_message_number(stored.id) == get_message_number(message.id):
                self._time_offsets.add(offset)

    def _match_first_candidate(self, message: Message, candidates: Sequence[Message], allow_edits: bool) -> None:
        """Map `message` to the first unmatched candidate with the same text or, if `allow_edits`, a possible edit."""
        for candidate in candidates:
            # The bot and an export may render an attachment differently, and either may have missed an edit.
            may_differ = allow_edits and (candidate.edited_at or message.edited_at or candidate.live != message.live)
            has_other_numbering = get_numbering(candidate.id) != get_numbering(message.id)
            is_available = has_other_numbering and candidate.id not in self._matched_ids
            if is_available and (candidate.text == message.text or may_differ):
                self._stored_ids[message.id] = candidate.id
                self._matched_ids.add(candidate.id)
                return


def _is_approximate_match(message: Message, stored: Message) -> bool:
    """Return whether `message` and `stored`, one with an approximate timestamp, could be the same message."""
    return (
        (message.rough or stored.rough)
        and get_numbering(message.id) != get_numbering(stored.id)
        and can_be_same_sender(message.sender_id, stored.sender_id)
        and abs(message.sent_at - stored.sent_at) <= MAX_TIME_ZONE_OFFSET
    )
