"""Handlers for questions, follow-ups, auto-answers and votes."""

import asyncio
import contextlib
import re
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import replace
from datetime import UTC, datetime, timedelta

from aiogram.utils.formatting import Text

from backscroll.answering.generation.spoilers import remove_answer_spoilers
from backscroll.answering.planner import QueryPlan
from backscroll.bot.handlers import intents
from backscroll.bot.handlers.coverage import describe_coverage
from backscroll.bot.permissions import GroupChecks
from backscroll.bot.quotas import get_groups_within_quota
from backscroll.bot.request import BotRequest, get_group_translator
from backscroll.bot.sources.quote_redaction import track_quotes
from backscroll.bot.telegram.client import MessageAddress
from backscroll.bot.telegram.models import TelegramMessage
from backscroll.bot.ui.keyboards import ButtonAction, StaleButtonError, build_button
from backscroll.bot.ui.rendering import join_lines, join_paragraphs, render_answer, render_generated_text
from backscroll.bot.updates.classification import is_reply_to_bot, parse_command
from backscroll.bot.updates.parsing import extract_message_text, get_sender, remove_message_spoilers, to_message_id
from backscroll.core.models.answers import Answer, Exchange, Question
from backscroll.core.models.records import Audience
from backscroll.core.text.dialogue_acts import is_likely_question
from backscroll.maintenance.privacy.user_erasure import redact_exchange
from backscroll.memory.service import CONVERSATION_IDLE_TIMEOUT
from backscroll.storage import exchanges
from backscroll.storage.chats.messages import get_messages
from backscroll.storage.exchanges import AskedQuestion, ExchangeKind
from backscroll.usecases.ask import ask_question
from backscroll.usecases.auto_answer import find_auto_answer
from backscroll.usecases.context import ReadScope
from backscroll.usecases.quotas import Quota, QuotaExceededError, consume_quota

_MAX_AUTO_ANSWER_AGE = timedelta(minutes=15)
_MAX_QUESTION_LENGTH = 4096
_CONTINUATION = re.compile(r"\W*(and|but|what about|how about|y|pero|а|и|но)\b", re.IGNORECASE)
_DRAFT_FLUSH_TIMEOUT_SECONDS = 2


async def handle_ask(request: BotRequest) -> None:
    """Handle /ask, a mention or a private message: apply a rule-based intent, or else answer it within the quota."""
    text, question_message = _extract_question(request)
    if request.current_group and request.message.topic in request.current_group.unanswered_topics:
        await request.send_private(request.translate("not-in-this-topic"))
    elif not await intents.handle_rule_based_intent(request, text) and (
        checks := await get_groups_within_quota(request)
    ):
        async with request.context.telegram.show_typing(MessageAddress.replying_to(request.message)):
            await _answer_and_reply(request, checks, text, question_message)


async def handle_auto_answer(request: BotRequest) -> None:
    """Reply to a recent question between members with one quoted source, if it is unambiguous. Uses no LLM."""
    context, message, group = request.context, request.message, request.current_group
    if not group or not group.is_served or datetime.now(UTC) - message.date > _MAX_AUTO_ANSWER_AGE:
        return
    async with context.database.transaction() as tx:
        # What was not stored, after an opt-out or in a topic that is not indexed, must not go to a model either.
        is_stored = await get_messages(tx, group.chat.key, [to_message_id(message.chat, message.message_id)])
    if not is_stored:
        return
    try:
        await consume_quota(context.usecases, Quota.AUTO_ANSWERS, group.chat.key)
    except QuotaExceededError:
        return
    translate = get_group_translator(group, request.user)
    scope = await request.build_scope([group], translate)
    question = _build_question(scope, request.arguments, message)
    if answer := await find_auto_answer(context.usecases, scope, question, request.user_id):
        content = join_lines(translate("asked-before"), render_answer(answer, translate, show_group_names=False))
        await _send_answer(request, _build_exchange_record(request, question, None), message, answer, content)


async def handle_reset(request: BotRequest) -> None:
    """Handle /reset: close the user's conversation and delete its facts."""
    async with request.context.database.transaction() as tx:
        await exchanges.close_conversation(tx, request.message.chat.id, get_sender(request.message)[0])
    if request.user:
        await request.context.memory.delete_facts(request.conversation_turn.conversation_owner)
    await request.send_notice(request.translate("reset-done"))


async def handle_vote(request: BotRequest) -> str:
    """Record a vote on an answer that the user can see; return the toast text."""
    exchange_id, is_upvote = request.parse_int_arguments(2)
    async with request.context.database.transaction() as tx:
        exchange_record = await exchanges.find_exchange(tx, exchange_id)
        is_public_in_group = (
            exchange_record
            and request.current_group
            and exchange_record.kind == ExchangeKind.PUBLIC
            and exchange_record.chat == request.current_group.chat.key
        )
        if (
            not exchange_record
            or not request.user
            or not (is_public_in_group or exchange_record.asker == request.user.id)
        ):
            raise StaleButtonError
        await exchanges.record_vote(tx, exchange_id, request.user.id, is_upvote=bool(is_upvote))
    return request.translate("vote-taken")


def _extract_question(request: BotRequest) -> tuple[str, TelegramMessage]:
    """Return the question's text and message, which is the replied-to message for an /ask without arguments."""
    message, bot = request.message, request.context.identity
    if request.arguments or not message.parent or is_reply_to_bot(message, bot):
        return request.arguments[:_MAX_QUESTION_LENGTH], message
    parent_text = (
        message.quote.text
        if message.quote
        else parse_command(message.parent, bot)[1] or extract_message_text(message.parent)
    )
    return parent_text[:_MAX_QUESTION_LENGTH], message.parent


async def _answer_and_reply(
    request: BotRequest,
    checks: GroupChecks,
    text: str,
    question_message: TelegramMessage,
    *,
    previous_plan: QueryPlan | None = None,
) -> None:
    """Answer `text` from the granted groups and reply, or handle the intent that the planner chose.

    `previous_plan` is set on the second pass, after its intent could not be handled.
    """
    context, groups, is_private = request.context, checks.granted, request.current_group is None
    translate = (
        request.with_target_group(groups[0]).translate if is_private else get_group_translator(groups[0], request.user)
    )
    scope = await request.build_scope(groups, translate)
    previous_exchange_id, history = await _load_history(request, scope.audience)
    allowed_intents = intents.get_allowed_intents(request, is_follow_up=bool(history))
    question = replace(_build_question(scope, text, question_message), history=history, allowed_intents=allowed_intents)
    turn = request.conversation_turn if request.user else None
    async with _stream_drafts(request) as on_progress:
        result = await ask_question(
            context.usecases, scope, question, turn, on_progress=on_progress, previous_plan=previous_plan
        )
    answer = result.answer
    if answer.intent_request:
        if not await intents.handle_intent(request, answer.intent_request, from_planner=True):
            await _answer_and_reply(request, checks, text, question_message, previous_plan=result.plan)
        return
    coverage = (
        "" if answer.is_answered else await describe_coverage(context, scope, translate, show_group_names=is_private)
    )
    content = join_paragraphs(
        render_answer(answer, translate, show_group_names=is_private, coverage=coverage),
        checks.describe_failures(translate, is_answered=answer.is_answered),
    )
    exchange_record = _build_exchange_record(request, question, previous_exchange_id)
    await _send_answer(request, exchange_record, question_message, answer, content)
    if not previous_plan:
        await intents.extract_facts_in_background(request, groups[0])


def _build_question(scope: ReadScope, text: str, question_message: TelegramMessage) -> Question:
    """Return the Question for `text`, with the id of `question_message` if that is stored in a group."""
    is_stored = question_message.message_id and not question_message.chat.is_private
    message_id = to_message_id(question_message.chat, question_message.message_id) if is_stored else None
    return replace(scope.build_question(text), message_id=message_id)


def _build_exchange_record(request: BotRequest, question: Question, previous_exchange_id: int | None) -> AskedQuestion:
    """Return the exchange row that records who asked `question`, where, and in which chats."""
    message = request.message
    return AskedQuestion(
        kind=ExchangeKind.PUBLIC if request.current_group and not message.is_ephemeral else ExchangeKind.PRIVATE,
        room=message.chat.id,
        topic=message.topic,
        chat=request.current_group.chat.key if request.current_group else None,
        asker=get_sender(message)[0],
        question=question.text,
        searched=[chat.key for chat in question.chats],
        asked_in=question.message_id,
        follows=previous_exchange_id,
    )


async def _load_history(request: BotRequest, audience: Audience) -> tuple[int | None, tuple[Exchange, ...]]:
    """Return the id of the exchange that this question follows, or None, and the earlier exchanges for context."""
    message, parent, previous_exchange_id = request.message, request.message.parent, None
    async with request.context.database.transaction() as tx:
        if parent and is_reply_to_bot(message, request.context.identity):
            answered = await exchanges.find_exchange_by_reply(tx, message.chat.id, parent.message_id)
            previous_exchange_id = answered[0] if answered else None
        elif (
            parent
            and request.arguments
            and is_likely_question(parent_text := extract_message_text(parent)[:_MAX_QUESTION_LENGTH])
        ):
            return None, (Exchange(remove_message_spoilers(parent, parent_text), ""),)
        elif message.chat.is_private and _CONTINUATION.match(request.arguments):
            previous_exchange_id = await exchanges.find_latest_exchange_id(
                tx, message.chat.id, message.topic, CONVERSATION_IDLE_TIMEOUT
            )
        history = await exchanges.load_conversation_history(tx, audience, previous_exchange_id)
    return previous_exchange_id if history else None, history


@contextlib.asynccontextmanager
async def _stream_drafts(request: BotRequest) -> AsyncIterator[Callable[[Answer], Awaitable[None]] | None]:
    """Yield a callback that streams partial answers as drafts, or None in a group.

    In a group, streaming would need message edits, which trigger flood control.
    """
    if request.current_group:
        yield None
        return
    partial_answers: asyncio.Queue[Answer | None] = asyncio.Queue()

    async def send_drafts() -> None:
        while answer := await partial_answers.get():
            await request.context.telegram.send_draft(
                MessageAddress.replying_to(request.message), request.message.message_id, render_generated_text(answer)
            )

    # A separate task, so that Telegram's latency never blocks the model's stream.
    draft_task = asyncio.create_task(send_drafts())
    try:
        yield partial_answers.put
        # Flush first: a draft that arrived after the answer would stay visible next to it.
        partial_answers.put_nowait(None)
        await asyncio.wait([draft_task], timeout=_DRAFT_FLUSH_TIMEOUT_SECONDS)
    finally:
        draft_task.cancel()


async def _send_answer(
    request: BotRequest,
    exchange_record: AskedQuestion,
    question_message: TelegramMessage,
    answer: Answer,
    content: Text,
) -> None:
    """Record the exchange, send `content` with vote buttons if answered, and store the sent message ids."""
    context = request.context
    async with context.database.transaction() as tx:
        stored = replace(exchange_record, question=remove_message_spoilers(question_message, exchange_record.question))
        redacted = await redact_exchange(tx, stored, remove_answer_spoilers(answer), request.entry.received_at)
        exchange_id = await exchanges.record_exchange(tx, *redacted, author_id=get_sender(question_message)[0])
    vote_buttons = [
        build_button("👍", ButtonAction.VOTE, value=f"{exchange_id} 1"),
        build_button("👎", ButtonAction.VOTE, value=f"{exchange_id} 0"),
    ]
    keyboard = [vote_buttons] if answer.is_answered else []
    if exchange_record.kind == ExchangeKind.PUBLIC:
        sent = await context.telegram.send_message(
            replace(MessageAddress.replying_to(question_message), topic=exchange_record.topic), content, keyboard
        )
    else:
        sent = await request.reply_privately(content, keyboard)
    async with context.database.transaction() as tx:
        sent_message_ids = [
            message.message_id for message in sent if message.message_id and message.chat.id == exchange_record.room
        ]
        await exchanges.record_reply_numbers(tx, exchange_id, sent_message_ids)
    await track_quotes(context, sent, answer.sources)
