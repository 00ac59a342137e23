"""Registers the command menus for each chat type and language."""

import asyncio

from aiogram.methods import SetChatMenuButton, SetMyCommands
from aiogram.types import (
    BotCommand,
    BotCommandScopeAllChatAdministrators,
    BotCommandScopeAllGroupChats,
    BotCommandScopeAllPrivateChats,
    BotCommandScopeUnion,
    MenuButtonDefault,
    MenuButtonWebApp,
    WebAppInfo,
)

from backscroll.bot.telegram.client import TelegramClient
from backscroll.bot.ui.i18n import LANGUAGES, Translator
from backscroll.core.commands import CommandName

_ALL_COMMANDS: list[CommandName] = [name for name in CommandName if name != CommandName.START]
_ADMIN_COMMANDS = (CommandName.STATUS, CommandName.SETTINGS, CommandName.IMPORT, CommandName.LEARN, CommandName.DOCS)


async def set_command_menus(telegram: TelegramClient) -> None:
    """Register the menus for private chats, group members and admins in every language, ignoring API errors."""
    menus: list[tuple[BotCommandScopeUnion, list[CommandName], bool]] = [
        (BotCommandScopeAllPrivateChats(), _ALL_COMMANDS, False),
        (BotCommandScopeAllGroupChats(), [name for name in _ALL_COMMANDS if name not in _ADMIN_COMMANDS], True),
        (BotCommandScopeAllChatAdministrators(), _ALL_COMMANDS, True),
    ]
    await asyncio.gather(
        *(
            telegram.call_ignoring_errors(
                SetMyCommands(
                    commands=[_build_menu_entry(name, Translator(language), in_group) for name in names],
                    scope=scope,
                    language_code=None if language == "en" else language,
                )
            )
            for scope, names, in_group in menus
            for language in LANGUAGES
        )
    )


async def set_menu_button(telegram: TelegramClient, public_url: str | None) -> None:
    """Make the menu button open the Mini App at `public_url`, or reset it if there is none.

    Telegram allows one label for all languages.
    """
    app = MenuButtonWebApp(text="Backscroll", web_app=WebAppInfo(url=f"{public_url}/")) if public_url else None
    await telegram.call_ignoring_errors(SetChatMenuButton(menu_button=app or MenuButtonDefault()))


def _build_menu_entry(name: CommandName, translate: Translator, in_group: bool) -> BotCommand:
    """Return the menu entry of command `name`. In groups, every command but /ask is ephemeral."""
    is_ephemeral = in_group and name != CommandName.ASK
    return BotCommand(command=name, description=translate(f"command-{name}"), is_ephemeral=is_ephemeral or None)
