"""`backscroll token`."""

import secrets
from collections.abc import Sequence

from backscroll.cli.commands.chats import resolve_chat
from backscroll.cli.output import print_notice, print_text
from backscroll.cli.wiring import open_database
from backscroll.core.errors import BackscrollError
from backscroll.core.settings import load_settings
from backscroll.core.text.message_text import sanitize_text
from backscroll.storage.tokens import delete_token, list_tokens, store_token

_MAX_NAME_LENGTH = 64


async def create_token(name: str, chat_names: Sequence[str]) -> None:
    """Create an API token called `name` that can read the named chats, and print it."""
    if not 0 < len(name := sanitize_text(name).strip()) <= _MAX_NAME_LENGTH:
        raise BackscrollError(f"A token's name has from 1 to {_MAX_NAME_LENGTH} characters.")
    token = f"bsk_{secrets.token_urlsafe(32)}"
    async with open_database(load_settings()) as database:
        names: Sequence[str | None] = chat_names or [None]
        chats = [await resolve_chat(database, chat_name) for chat_name in names]
        async with database.transaction() as tx:
            if not await store_token(tx, name, token, [chat.key for chat in chats]):
                raise BackscrollError(f"A token is already called {name!r}: revoke it, or choose another name.")
    print_text(token)
    print_notice(f"It reads {', '.join(chat.title for chat in chats)}. It cannot be shown again.")


async def print_tokens() -> None:
    """Print each API token's name, creation date and chats."""
    async with open_database(load_settings()) as database, database.transaction() as tx:
        grants = await list_tokens(tx)
    lines = (f"{grant.name}  {grant.created_at:%Y-%m-%d}  {', '.join(grant.chat_titles)}" for grant in grants)
    print_text("\n".join(lines) or "There are no tokens. `backscroll token create NAME --chat CHAT` makes one.")


async def revoke_token(name: str) -> None:
    """Delete the API token called `name`; raise BackscrollError if there is none."""
    async with open_database(load_settings()) as database, database.transaction() as tx:
        if not await delete_token(tx, sanitize_text(name).strip()):
            raise BackscrollError(f"No token is called {name!r}: see `backscroll token list`.")
    print_text(f"Revoked {name}.")
