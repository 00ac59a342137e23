"""Inline keyboard buttons and their callback data, which a client can forge and is therefore untrusted."""

from collections.abc import Sequence
from enum import StrEnum
from itertools import batched

from aiogram.filters.callback_data import CallbackData
from aiogram.types import InlineKeyboardButton

from backscroll.bot.telegram.models import BotUser
from backscroll.bot.ui.i18n import Translator
from backscroll.core.commands import CommandName
from backscroll.storage.chats.groups import Group

MAX_CHOICES = 50


class ButtonAction(StrEnum):
    """What a button does. The values are stored in buttons already posted in Telegram."""

    SELECT_GROUP = "pick"
    CANCEL = "cancel"
    VOTE = "vote"
    SEARCH_PAGE = "page"
    OPT_OUT = "optout"
    FORGET_NAME = "name"
    AGREE = "agree"
    RESTORE = "restore"
    MENU = "menu"
    SET = "set"
    CONFIRM_RETENTION = "retain"
    APPROVE = "approve"
    ERASE = "erase"
    IMPORT = "import"
    DELETE_FACT = "fact"
    DELETE_ALL_FACTS = "facts"
    DELETE_NOTE = "note"
    REPLACE_FACT = "replacefact"
    REPLACE_NOTE = "replacenote"
    REMOVE_FACT_EXPIRY = "keepfact"
    REMOVE_NOTE_EXPIRY = "keepnote"
    RESTORE_SUPERSEDED = "undo"
    FACTS_PAGE = "memory"
    NOTES_PAGE = "notes"
    MEMORY_CHOICE = "choice"
    FORGET_ME = "forgetme"
    LEARN = "learn"
    DELETE_DOCUMENT = "doc"
    DOCUMENTS_PAGE = "docs"
    LINKS = "links"


class StaleButtonError(Exception):
    """The button's target no longer exists, or its callback data is invalid."""


class ButtonPayload(CallbackData, prefix="b"):
    """A button's callback data: the action, a chat key (0 for none) and an action-specific value."""

    action: ButtonAction
    chat: int
    value: str = ""


def build_button(
    label: str, action: ButtonAction, group: Group | None = None, value: object = ""
) -> InlineKeyboardButton:
    """Return a callback button that triggers `action` with `value`, for `group` if given."""
    payload = ButtonPayload(action=action, chat=group.chat.key if group else 0, value=str(value))
    return InlineKeyboardButton(text=label, callback_data=payload.pack())


def build_private_chat_button(
    label: str, bot_user: BotUser, command: CommandName, group: Group
) -> InlineKeyboardButton:
    """Return a deep-link button that opens the private chat and runs `command` there for `group`."""
    return InlineKeyboardButton(text=label, url=f"https://t.me/{bot_user.username}?start={command}_{group.chat.key}")


def get_page_links(translate: Translator, page: int, pages: range) -> list[tuple[str, int]]:
    """Return (label, page number) for the previous and the next page, where they are in `pages`."""
    return [
        (translate(key), target_page)
        for key, target_page in (("previous", page - 1), ("next", page + 1))
        if target_page in pages
    ]


def split_into_rows(buttons: Sequence[InlineKeyboardButton], width: int) -> list[list[InlineKeyboardButton]]:
    """Return `buttons` as keyboard rows of at most `width` buttons."""
    return [list(row) for row in batched(buttons, width, strict=False)]
