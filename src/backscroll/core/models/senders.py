"""Synthetic ids for senders who are known only by name, as in an HTML export."""

from backscroll.core.text.terms import hash_text

MAX_NAME_ONLY_ID = -(2**52)
"""Synthetic ids are <= this value. Telegram's own ids have at most 52 bits."""
DELETED_ACCOUNT = "Deleted Account"
ANONYMOUS_NAMES = frozenset({"", DELETED_ACCOUNT})


def derive_sender_id(name: str) -> int:
    """Return a deterministic synthetic sender id for `name`, ignoring case and whitespace differences."""
    return MAX_NAME_ONLY_ID - hash_text(" ".join(name.casefold().split())) % 2**52


def is_name_only(sender_id: int | None) -> bool:
    """Return whether `sender_id` is a synthetic id from `derive_sender_id`."""
    return sender_id is not None and sender_id <= MAX_NAME_ONLY_ID
