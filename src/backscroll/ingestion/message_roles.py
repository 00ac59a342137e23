"""Classifies a message's role: between members, a question to the bot, or unindexed."""

import re
from dataclasses import asdict, dataclass

from backscroll.core.commands import CommandName
from backscroll.core.models.records import MessageRole
from backscroll.storage.db.database import Transaction
from backscroll.storage.db.state import read_state, write_state

_COMMAND = re.compile(r"/([A-Za-z]\w{0,31})(?:@(\w+))?(?=\s|$)", re.ASCII)
_MENTION = re.compile(r"(?<![\w/])@(\w+)", re.ASCII)
_QUESTION_COMMANDS = frozenset({CommandName.ASK, CommandName.SEARCH})


@dataclass(frozen=True, slots=True)
class BotIdentity:
    """The bot's own Telegram account, as far as it is known."""

    id: int | None = None
    username: str | None = None
    name: str | None = None
    """The display name, which is all that identifies the bot in an HTML export."""

    def has_username(self, handle: str) -> bool:
        """Return whether `handle` is the bot's username, ignoring case."""
        return handle.casefold() == (self.username or "").casefold()


def classify_role(text: str, sender_id: int | None, bot: BotIdentity) -> MessageRole:
    """Return the role of a message: UNINDEXED for the bot's own and commands, QUESTION_TO_BOT, or MEMBER."""
    if sender_id is not None and sender_id == bot.id:
        return MessageRole.UNINDEXED
    if command := _COMMAND.match(text):
        name, has_arguments = command[1].lower(), bool(text[command.end() :].strip())
        if name in _QUESTION_COMMANDS and has_arguments:
            return MessageRole.QUESTION_TO_BOT
        # "/tmp is full" only looks like a command.
        if command[2] or not has_arguments or name in CommandName:
            return MessageRole.UNINDEXED
    if "@" in text and any(map(bot.has_username, _MENTION.findall(text))):
        return MessageRole.QUESTION_TO_BOT
    return MessageRole.MEMBER


async def save_bot_identity(tx: Transaction, bot: BotIdentity) -> None:
    """Store `bot` in the database, for imports that run without Telegram."""
    await write_state(tx, "bot", asdict(bot))


async def load_bot_identity(tx: Transaction) -> BotIdentity:
    """Return the stored bot identity, or an empty one."""
    return BotIdentity(**(await read_state(tx, "bot") or {}))
