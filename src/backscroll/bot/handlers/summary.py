"""Handlers for /summary and the scheduled digests."""

from datetime import UTC, datetime, timedelta

from backscroll.answering.summary import DEFAULT_SUMMARY_PERIOD
from backscroll.bot.context import BotContext
from backscroll.bot.history_access import build_group_audience
from backscroll.bot.quotas import consume_request_quota
from backscroll.bot.request import BotRequest, build_read_scope, get_group_translator
from backscroll.bot.sources.quote_redaction import track_quotes
from backscroll.bot.telegram.client import MessageAddress
from backscroll.bot.ui.rendering import render_summary
from backscroll.core.models.records import NO_TOPIC, Audience
from backscroll.core.text.periods import Period, parse_period
from backscroll.storage.chats.activity import get_last_message_time
from backscroll.storage.chats.chats import list_topics
from backscroll.usecases.summarize import summarize_group


async def handle_summary(request: BotRequest) -> None:
    """Handle /summary: privately send a summary of the requested period, limited to the current topic if any."""
    group, translate = request.group, request.translate
    topic = request.message.topic if request.current_group and request.message.topic else None
    period = await _resolve_period(request, topic)
    if not period:
        await request.send_notice(translate("summary-usage"))
    elif await consume_request_quota(request):
        async with request.context.telegram.show_typing(MessageAddress.replying_to(request.message)):
            scope = await request.build_scope([group], translate)
            summary = await summarize_group(request.context.usecases, scope, period, topic)
        if summary.is_answered:
            dates = translate.format_date_range(period[0], min(period[1] - timedelta(seconds=1), datetime.now(UTC)))
            sent = await request.reply_privately(render_summary(summary, f"{group.chat.title}, {dates}", translate))
            await track_quotes(request.context, sent, summary.sources)
        elif request.arguments and not scope.audience.can_read_message(group.chat.key, period[0]):
            joined_on = translate.format_date(scope.audience.visible_since[group.chat.key])
            await request.send_notice(translate("covers-since-joining", date=joined_on))
        else:
            await request.send_notice(translate("summary-empty" if request.arguments else "summary-nothing-new"))


async def post_digest(context: BotContext, telegram_chat_id: int) -> None:
    """Post the group's digest in General, or else in the oldest enabled topic. Post nothing if it is empty."""
    group = await context.find_group_by_telegram_id(telegram_chat_id)
    if not (group and group.is_served and group.digest_days):
        return
    async with context.database.transaction() as tx:
        topics = {NO_TOPIC, *await list_topics(tx, Audience.from_chats(group.chat.key), group.chat.key)}
    if not (enabled_topics := topics.difference(group.unanswered_topics)):
        return
    translate, now = get_group_translator(group), datetime.now(UTC)
    scope = build_read_scope(await build_group_audience(context, group), [group], translate)
    digest = await summarize_group(context.usecases, scope, (now - timedelta(days=group.digest_days), now))
    if digest.is_answered:
        heading = translate("digest-heading", days=group.digest_days)
        address = MessageAddress(group.chat.telegram_id, min(enabled_topics))
        sent = await context.telegram.send_message(address, render_summary(digest, heading, translate))
        await track_quotes(context, sent, digest.sources)


async def _resolve_period(request: BotRequest, topic: int | None) -> Period | None:
    """Return the period in the arguments, or None if they are invalid.

    Without arguments it starts after the user's last message, limited to the default period.
    """
    now = datetime.now(UTC)
    if request.arguments:
        return parse_period(request.arguments, now, request.group.zone_info)
    earliest = now - DEFAULT_SUMMARY_PERIOD
    async with request.context.database.transaction() as tx:
        last_message_at = (
            await get_last_message_time(tx, request.group.chat.key, request.user.id, topic, earliest)
            if request.user
            else None
        )
    # Telegram's times are whole seconds.
    return last_message_at + timedelta(seconds=1) if last_message_at else earliest, now
