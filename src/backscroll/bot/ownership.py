"""Lets the operator claim the bot through a one-time link, where OWNER_IDS is not set."""

import hmac
import logging

from backscroll.bot.context import BotContext
from backscroll.bot.updates.onboarding import update_group_status
from backscroll.storage.chats.groups import GroupStatus
from backscroll.storage.db.database import Transaction
from backscroll.storage.ownership import get_claim_nonce, store_first_owner

log = logging.getLogger(__name__)

CLAIM_PREFIX = "owner-"
_CODE_LENGTH = 32


async def print_claim_link(context: BotContext) -> None:
    """Print the ownership link if the bot has no owner. It goes to stdout, because secrets stay out of the log."""
    async with context.database.transaction() as tx:
        if await context.get_owner_ids(tx):
            return
        link = f"https://t.me/{context.bot_user.username}?start={await _derive_claim_code(context, tx)}"
    print(f"To become this bot's owner, open this link in Telegram. It works once:\n{link}", flush=True)


async def claim_ownership(context: BotContext, user_id: int, code: str) -> bool:
    """Make `user_id` the owner if `code` is valid, and serve the groups that they added. Return whether they own it."""
    async with context.database.transaction() as tx:
        if owner_ids := await context.get_owner_ids(tx):
            return user_id in owner_ids
        is_valid = hmac.compare_digest(code.encode(), (await _derive_claim_code(context, tx)).encode())
        if not (is_valid and await store_first_owner(tx, user_id)):
            return False
        for group in await context.groups.list_pending_owner_decision(tx):
            if group.status == GroupStatus.AWAITING_OWNER and group.added_by == user_id:
                await update_group_status(context, tx, group.chat.key, owner_agreed=True)
    context.tasks_available.set()
    log.info("User %d claimed ownership of the bot.", user_id)
    return True


async def _derive_claim_code(context: BotContext, tx: Transaction) -> str:
    """Return the link's start parameter. It is the same in every process, and a backup alone does not reveal it."""
    assert context.settings.bot_token
    key = context.settings.bot_token.get_secret_value().encode()
    return CLAIM_PREFIX + hmac.new(key, (await get_claim_nonce(tx)).encode(), "sha256").hexdigest()[:_CODE_LENGTH]
