"""`backscroll erase`."""

from backscroll.cli.commands.chats import resolve_chat
from backscroll.cli.output import print_text, prompt_confirmation
from backscroll.cli.wiring import open_database
from backscroll.core.errors import BackscrollError
from backscroll.core.settings import load_settings
from backscroll.maintenance.privacy.erasure import erase_chat
from backscroll.storage.chats.chats import get_chat_size
from backscroll.storage.privacy.erasure_log import log_chat_erasure


async def run_erase(chat_name: str, *, confirmed: bool) -> None:
    """Erase the named chat and all derived data, asking first unless `confirmed` is set."""
    async with open_database(load_settings()) as database:
        chat = await resolve_chat(database, chat_name)
        async with database.transaction() as tx:
            message_count = (await get_chat_size(tx, chat.key)).message_count
        description = (
            f"{chat.title!r} ({chat.telegram_id}) with its {message_count:,} message{'s' * (message_count != 1)}"
        )
        if not confirmed and not prompt_confirmation(f"Erase {description}? This cannot be undone."):
            raise BackscrollError("Nothing was erased. Answer yes, or pass --yes, to go on.")
        async with database.transaction() as tx:
            await log_chat_erasure(tx, chat.key)
            await erase_chat(tx, chat.key)
    print_text(f"Erased {description}. If the bot is still in that chat, it starts again as if it had just been added.")
