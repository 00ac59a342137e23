"""Handlers for /settings: a button menu, plus typed values for the time zone and the instruction."""

from dataclasses import replace
from datetime import UTC, datetime
from functools import cache
from zoneinfo import available_timezones

from aiogram.types import InlineKeyboardButton
from aiogram.utils.formatting import BlockQuote, Bold, Code

from backscroll.bot.handlers.documents import build_link_indexing_button
from backscroll.bot.request import BotRequest
from backscroll.bot.tasks.scheduler import DAYS_PER_WEEK, get_next_digest_time
from backscroll.bot.ui.i18n import LANGUAGES
from backscroll.bot.ui.keyboards import ButtonAction, StaleButtonError, build_button, get_page_links, split_into_rows
from backscroll.bot.ui.rendering import join_lines, join_paragraphs, make_excerpt
from backscroll.core.models.records import NO_TOPIC, Audience, ChatKind
from backscroll.maintenance.privacy.visibility import set_topics_hidden
from backscroll.maintenance.retention import apply_retention_rules, select_older_than
from backscroll.storage.chats.chats import list_topics, lock_chat
from backscroll.storage.chats.groups import update_group
from backscroll.storage.privacy.removal import count_messages

MAX_INSTRUCTION_LENGTH = 300
_TOPICS_PER_PAGE = 10
_TIME_ZONES = """UTC Europe/London Europe/Madrid Europe/Kyiv Europe/Moscow Asia/Dubai Asia/Kolkata Asia/Shanghai
    America/Los_Angeles America/Mexico_City America/New_York America/Sao_Paulo"""
_CHOICES: dict[str, list[object]] = {
    "language": [None, *LANGUAGES],
    "time_zone": [*_TIME_ZONES.split()],
    "instruction": [""],
    "retention_days": [None, 365, 90, 30],
    "digest_days": [None, 1, DAYS_PER_WEEK],
    "auto_answer": [False, True],
    "shares_history": [False, True],
}
_TEXT_SETTINGS = {"timezone": "time_zone", "instruction": "instruction"}
_TOPIC_RULES = ("unindexed_topics", "unanswered_topics")


async def handle_settings(request: BotRequest) -> None:
    """Handle /settings: show the menu, or set the time zone or instruction given in the arguments."""
    keyword, value_text = [*request.arguments.split(maxsplit=1), "", ""][:2]
    setting = _TEXT_SETTINGS.get(keyword.lower())
    if not setting or not value_text:
        await (_show_choices(request, setting) if setting else _show_main_menu(request))
    elif setting == "instruction" and len(value_text) > MAX_INSTRUCTION_LENGTH:
        await request.send_notice(request.translate("instruction-too-long", longest=MAX_INSTRUCTION_LENGTH))
    elif (
        value := value_text
        if setting == "instruction"
        else _load_time_zone_index().get(value_text.lower().replace(" ", "_"))
    ):
        await _show_main_menu(await _update_setting(request, setting, value))
    else:
        await request.send_notice(request.translate("unknown-time-zone"))


async def handle_menu_button(request: BotRequest) -> None:
    """Show the menu that the button names: the topics, one setting's choices, or all settings."""
    name, _, page = request.arguments.partition(" ")
    if name == "topics":
        await _show_topics(request, *replace(request, arguments=page).parse_int_arguments(1))
    else:
        await (_show_choices(request, name) if name in _CHOICES else _show_main_menu(request))


async def handle_setting_button(request: BotRequest) -> None:
    """Apply the choice in the button's value, and refresh the menu.

    The value is "<setting> <choice index>" or "<topic rule> <topic id> <is excluded> <page>".
    """
    setting, _, rest = request.arguments.partition(" ")
    if setting in _TOPIC_RULES:
        topic_id, is_excluded, page = replace(request, arguments=rest).parse_int_arguments(3)
        await _show_topics(await _update_topic_rule(request, setting, topic_id, bool(is_excluded)), page)
        return
    (index,) = replace(request, arguments=rest).parse_int_arguments(1)
    if index >= len(_CHOICES.get(setting, ())):
        raise StaleButtonError
    value = _CHOICES[setting][index]
    if (
        setting != "retention_days"
        or not isinstance(value, int)
        or not await _prompt_if_retention_erases(request, value)
    ):
        await _show_main_menu(await _update_setting(request, setting, value))


async def handle_retention_confirmation(request: BotRequest) -> None:
    """Set the retention period, and erase the messages that are older."""
    (days,) = request.parse_int_arguments(1)
    if days not in _CHOICES["retention_days"]:
        raise StaleButtonError
    await _show_main_menu(await _update_setting(request, "retention_days", days))
    await apply_retention_rules(request.context.database, request.context.groups, request.group.chat.key)


async def _prompt_if_retention_erases(request: BotRequest, days: int) -> bool:
    """Ask for confirmation if a retention of `days` would erase messages; return whether it asked."""
    group, translate = request.group, request.translate
    async with request.context.database.transaction() as tx:
        message_count = await count_messages(tx, select_older_than(group.chat.key, days))
    if message_count:
        choices = [
            build_button(translate("erase-yes", count=message_count), ButtonAction.CONFIRM_RETENTION, group, days),
            _build_back_button(request),
        ]
        await request.edit_or_reply(translate("retention-ask", count=message_count, days=days), [choices])
    return bool(message_count)


async def _update_setting(request: BotRequest, setting: str, value: object) -> BotRequest:
    """Store `value` for `setting`, rescheduling the digest if needed; return the request with the updated group."""
    group = replace(request.group, **{setting: value})  # type: ignore[arg-type]
    changes = {setting: value}
    if setting in ("digest_days", "time_zone"):
        changes["digest_due"] = get_next_digest_time(group.digest_days, group.zone_info, datetime.now(UTC))
    async with request.context.database.transaction() as tx:
        await update_group(tx, group.chat.key, **changes)
    return request.with_target_group(group)


async def _update_topic_rule(request: BotRequest, rule: str, topic_id: int, is_excluded: bool) -> BotRequest:
    """Add the topic to the `rule` list or remove it; return the request with the updated group."""
    chat_key = request.group.chat.key
    async with request.context.database.transaction() as tx:
        # Re-read under the lock, so that two concurrent presses do not lose an update.
        await lock_chat(tx, chat_key)
        group = await request.context.groups.get_by_key(tx, chat_key) or request.group
        topics = sorted({*getattr(group, rule), topic_id} - (set() if is_excluded else {topic_id}))
        await update_group(tx, chat_key, **{rule: topics})
        if rule == "unindexed_topics":
            await set_topics_hidden(tx, chat_key, [topic_id], hidden=is_excluded)
    return request.with_target_group(replace(group, **{rule: topics}))  # type: ignore[arg-type]


async def _show_main_menu(request: BotRequest) -> None:
    """Show every setting with its current value."""
    group, translate = request.group, request.translate
    hidden_settings = {"auto_answer", "digest_days"} if group.chat.kind == ChatKind.CHANNEL else set()
    if not (group.shares_history or group.restricts_history):
        hidden_settings.add("shares_history")
    rows = [
        [
            build_button(
                f"{translate(f'setting-{name}')}: {_format_setting_value(request, name, getattr(group, name))}",
                ButtonAction.MENU,
                group,
                name,
            )
        ]
        for name in _CHOICES
        if name not in hidden_settings
    ]
    rows.append([await build_link_indexing_button(request)])
    if len(await _get_topic_titles(request)) > 1:
        rows.append([build_button(translate("setting-topics"), ButtonAction.MENU, group, "topics 0")])
    await request.edit_or_reply(Bold(translate("settings-heading", group=group.chat.title)), rows)


async def _show_choices(request: BotRequest, setting: str) -> None:
    """Show the description and the choices of `setting`."""
    group, translate = request.group, request.translate
    current = getattr(group, setting)
    buttons = [
        build_button(
            "✓ " * (value == current) + _format_setting_value(request, setting, value),
            ButtonAction.SET,
            group,
            f"{setting} {index}",
        )
        for index, value in enumerate(_CHOICES[setting])
    ]
    content = join_paragraphs(
        join_lines(Bold(translate(f"setting-{setting}")), translate(f"about-{setting}")),
        Code(translate(f"example-{setting}")) if setting in _TEXT_SETTINGS.values() else None,
        BlockQuote(current) if setting == "instruction" and current else None,
    )
    await request.edit_or_reply(content, [*split_into_rows(buttons, 2), [_build_back_button(request)]])


async def _show_topics(request: BotRequest, page: int) -> None:
    """Show the zero-based `page` of topics, each with its indexing and answering toggles."""
    group, translate = request.group, request.translate
    topics = list((await _get_topic_titles(request)).items())
    rows = []
    for topic_id, title in topics[page * _TOPICS_PER_PAGE :][:_TOPICS_PER_PAGE]:
        row = []
        for rule, label in zip(_TOPIC_RULES, (make_excerpt(title, 24), translate("answers-here")), strict=True):
            is_on = topic_id not in getattr(group, rule)
            row.append(
                build_button(
                    f"{'✓' if is_on else '✗'} {label}", ButtonAction.SET, group, f"{rule} {topic_id} {is_on:d} {page}"
                )
            )
        rows.append(row)
    pages = range(-(-len(topics) // _TOPICS_PER_PAGE))
    rows.append(
        [
            build_button(label, ButtonAction.MENU, group, f"topics {target_page}")
            for label, target_page in get_page_links(translate, page, pages)
        ]
    )
    await request.edit_or_reply(
        join_lines(Bold(translate("setting-topics")), translate("about-topics")), [*rows, [_build_back_button(request)]]
    )


async def _get_topic_titles(request: BotRequest) -> dict[int, str]:
    """Return the group's topic titles by id, including General."""
    chat_key = request.group.chat.key
    async with request.context.database.transaction() as tx:
        titles = await list_topics(tx, Audience.from_chats(chat_key), chat_key)
    return {NO_TOPIC: request.translate("general-topic")} | dict(sorted(titles.items()))


def _format_setting_value(request: BotRequest, setting: str, value: object) -> str:
    """Return the button label for `value` of `setting`."""
    if not value:
        return request.translate(f"unset-{setting}")
    if isinstance(value, int):
        return request.translate(f"set-{setting}", days=value)
    text = str(value)
    return (
        LANGUAGES[text]
        if setting == "language"
        else make_excerpt(text, 24)
        if setting == "instruction"
        else _get_city_name(text)
    )


def _build_back_button(request: BotRequest) -> InlineKeyboardButton:
    """Return the button that leads back to the main menu."""
    return build_button(request.translate("back"), ButtonAction.MENU, request.group)


def _get_city_name(zone: str) -> str:
    """Return the city of an IANA time zone name, such as "New York"."""
    return zone.rpartition("/")[2].replace("_", " ")


@cache
def _load_time_zone_index() -> dict[str, str]:
    """Return the IANA time zones by lowercase full name and by city.

    Etc/GMT+3 and the like are omitted, because their sign is the opposite of what users expect.
    """
    zones = sorted(
        zone for zone in available_timezones() if zone == "UTC" or ("/" in zone and not zone.startswith("Etc/"))
    )
    return {name.lower(): zone for zone in zones for name in (zone, zone.rpartition("/")[2])}
