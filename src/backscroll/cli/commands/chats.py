"""`backscroll chats`, and the resolution of --chat."""

from collections.abc import Sequence

from backscroll.cli.output import print_json, print_text
from backscroll.cli.wiring import open_database
from backscroll.core.errors import BackscrollError
from backscroll.core.models.records import OPERATOR, Chat
from backscroll.core.settings import load_settings
from backscroll.storage.chats.chats import find_chat, get_chat_size, list_chats
from backscroll.storage.db.database import Database

_MAX_SUGGESTED_CHATS = 12


async def print_chats(*, as_json: bool) -> None:
    """Print each chat's id, title, message count and pending embedding count."""
    async with open_database(load_settings()) as database, database.transaction() as tx:
        sizes = [(chat, await get_chat_size(tx, chat.key)) for chat in await list_chats(tx, OPERATOR)]
    if as_json:
        print_json(
            [
                {
                    "id": chat.telegram_id,
                    "title": chat.title,
                    "messages": size.message_count,
                    "waiting": size.pending_embedding_count,
                }
                for chat, size in sizes
            ]
        )
    elif not sizes:
        print_text("No chats yet. Import an export, or add the bot to a group.")
    else:
        print_text(f"{'id':>15} {'messages':>10} {'waiting':>9}  title")
        for chat, size in sizes:
            print_text(
                f"{chat.telegram_id:>15} {size.message_count:>10,} {size.pending_embedding_count:>9,}  {chat.title}"
            )


async def resolve_chat(database: Database, name: str | None) -> Chat:
    """Return the chat whose id or title is `name`, or the only chat if `name` is None.

    Raise BackscrollError, listing the candidates, unless exactly one matches.
    """
    async with database.transaction() as tx:
        chats = await list_chats(tx, OPERATOR)
        digits = (name or "").removeprefix("-")
        if name and digits.isdecimal() and len(digits) < 19 and (chat := await find_chat(tx, int(name))) in chats:
            return chat
    if not chats:
        raise BackscrollError("There are no chats yet: run `backscroll import`, or add the bot to a group.")
    matches = chats if name is None else [chat for chat in chats if chat.title.casefold() == name.strip().casefold()]
    if len(matches) == 1:
        return matches[0]
    if matches:
        raise BackscrollError(f"Name one of these chats with --chat, by title or id: {_format_chat_list(matches)}.")
    raise BackscrollError(f"No chat is called {name!r}. There are: {_format_chat_list(chats)}.")


def _format_chat_list(chats: Sequence[Chat]) -> str:
    """Return the titles and ids of the first _MAX_SUGGESTED_CHATS of `chats`, for an error message."""
    overflow_suffix = f" and {len(chats) - _MAX_SUGGESTED_CHATS} more" if len(chats) > _MAX_SUGGESTED_CHATS else ""
    return ", ".join(f"{chat.title!r} ({chat.telegram_id})" for chat in chats[:_MAX_SUGGESTED_CHATS]) + overflow_suffix
