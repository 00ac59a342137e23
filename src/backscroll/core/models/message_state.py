"""What is known about whether a message still exists in Telegram."""

from enum import Enum, auto


class MessageState(Enum):
    """The result of a deletion check."""

    EXISTS = auto()
    DELETED = auto()
    """Not found, while an earlier message is."""
    PROBABLY_DELETED = auto()
    """Not found, and no earlier message is stored to compare with. Enough to hide it, but not to erase it."""
    INVISIBLE = auto()
    """The bot cannot see that period, so no check is possible."""
    UNKNOWN = auto()
    """A check that is normally possible failed, timed out or was inconclusive."""

    @property
    def is_deleted(self) -> bool:
        return self in (MessageState.DELETED, MessageState.PROBABLY_DELETED)

    @property
    def allows_quoting(self) -> bool:
        return self in (MessageState.EXISTS, MessageState.INVISIBLE)
