"""Handles the intents other than search, and extracts facts from messages to the bot."""

import asyncio
import contextlib
import logging
from dataclasses import replace

from backscroll.answering.intents import classify_intent
from backscroll.bot.errors import format_error
from backscroll.bot.handlers.memory import show_user_facts
from backscroll.bot.handlers.remember import confirm_stored_facts, forget_fact, handle_remember
from backscroll.bot.handlers.summary import handle_summary
from backscroll.bot.permissions import Permission, PermissionCheckError, list_permitted_groups
from backscroll.bot.quotas import consume_request_quota
from backscroll.bot.request import BotRequest
from backscroll.bot.updates.authored_text import extract_authored_text, is_authored_by_sender
from backscroll.bot.updates.classification import get_message_role
from backscroll.core.commands import CommandName
from backscroll.core.models.answers import Intent, IntentRequest
from backscroll.core.models.facts import FactOwner
from backscroll.core.models.records import MessageRole
from backscroll.core.text.dialogue_acts import is_thanks
from backscroll.memory.extraction.sentences import has_first_person_word, select_statements
from backscroll.memory.relevance import find_matching_facts
from backscroll.storage.chats.groups import Group
from backscroll.usecases.usage import is_within_token_budget, record_background_usage

log = logging.getLogger(__name__)

_WRITE_INTENTS = frozenset({Intent.REMEMBER, Intent.FORGET})
_EXTRACTION_WAIT_SECONDS = 0.5


def get_allowed_intents(request: BotRequest, *, is_follow_up: bool = False) -> frozenset[Intent]:
    """Return the non-search intents that this message may trigger; none if the sender did not write it.

    A follow-up in a group gets no write intents, because the planner also sees other users' questions.
    """
    if not request.arguments or not is_authored_by_sender(request.message):
        return frozenset()
    intents = frozenset(Intent) - {Intent.HISTORY, Intent.DOCUMENTS}
    if not request.user:
        intents -= {Intent.MEMORY, Intent.TELLING}
    return intents - _WRITE_INTENTS if is_follow_up and request.current_group else intents


async def handle_rule_based_intent(request: BotRequest, text: str) -> bool:
    """Handle `text` if the rules detect an allowed intent; return False if it needs the planner and a search."""
    authored_text = extract_authored_text(request.message, request.context.identity)
    # A statement inside code or a quote is not a fact about the user.
    intent_request = classify_intent(text, request.context.settings.fact_threshold if authored_text == text else 1)
    return (
        intent_request.intent == Intent.COURTESY or intent_request.intent in get_allowed_intents(request)
    ) and await handle_intent(request, intent_request)


async def handle_intent(request: BotRequest, intent_request: IntentRequest, *, from_planner: bool = False) -> bool:
    """Run the handler for `intent_request`; return False if the message should be searched instead."""
    match intent_request.intent:
        case Intent.COURTESY:
            await _handle_small_talk(request)
        case Intent.SUMMARY:
            request = replace(request, command=CommandName.SUMMARY, arguments=intent_request.argument)
            if group := request.current_group or await request.resolve_target_group(Permission.MEMBER):
                await handle_summary(request.with_target_group(group))
        case Intent.REMEMBER:
            await handle_remember(replace(request, arguments=intent_request.argument))
        case Intent.FORGET:
            # "Forget password" is what some people would search for.
            is_explicit = (
                from_planner
                or has_first_person_word(intent_request.argument)
                or len(intent_request.argument.split()) > 2
            )
            return await forget_fact(
                replace(request, arguments=intent_request.argument), must_reply=is_explicit, from_planner=from_planner
            )
        case Intent.MEMORY:
            return await _handle_memory_query(request, intent_request.argument)
        case Intent.TELLING:
            return await _handle_statement(request, from_planner=from_planner)
        case _:
            return False
    return True


async def extract_facts_in_background(request: BotRequest, group: Group) -> None:
    """Start fact extraction, and wait at most _EXTRACTION_WAIT_SECONDS for it.

    That is enough for pattern-based extraction, so that the user's next message finds the facts.
    """
    if not select_statements(extract_authored_text(request.message, request.context.identity)):
        return
    done = asyncio.Event()

    async def run_extraction() -> None:
        try:
            await _extract_facts(request, group)
        finally:
            done.set()

    request.context.run_in_background(run_extraction())
    with contextlib.suppress(TimeoutError):
        await asyncio.wait_for(done.wait(), _EXTRACTION_WAIT_SECONDS)


async def _extract_facts(request: BotRequest, billed_group: Group | None, *, is_awaited: bool = False) -> bool:
    """Extract, store and announce the message's facts; return whether there were any. Errors are logged.

    Without a `billed_group`, only patterns are used, so that non-members cannot spend tokens.
    """
    context = request.context
    try:
        model = context.extraction_model if billed_group and await is_within_token_budget(context.usecases) else None
        authored_text = extract_authored_text(request.message, context.identity)
        results, tokens = await context.memory.extract_and_store_facts(
            request.conversation_turn, authored_text, model, is_foreground=is_awaited
        )
        if billed_group and tokens:
            await record_background_usage(context.usecases, billed_group, tokens)
        if announced := [result for result in results if result.is_new or is_awaited]:
            await confirm_stored_facts(request, announced)
    except Exception as error:
        log.warning("Fact extraction failed: %s", format_error(error))
        return False
    return bool(results)


async def _handle_statement(request: BotRequest, *, from_planner: bool) -> bool:
    """Store the facts in a statement; return False if the planner chose this intent and no fact was found."""
    context = request.context
    billed_group = request.current_group
    if context.extraction_model:
        if not from_planner and not await consume_request_quota(request):
            return True
        with contextlib.suppress(PermissionCheckError):
            billed_group = billed_group or next(
                iter(await list_permitted_groups(context, request.conversation_turn.user_id, Permission.MEMBER)), None
            )
    if await _extract_facts(request, billed_group, is_awaited=True):
        return True
    is_group_member_message = (
        request.current_group and get_message_role(request.message, context.identity) == MessageRole.MEMBER
    )
    if not from_planner and not is_group_member_message:
        await request.send_notice(request.translate("not-noted"))
    return not from_planner


async def _handle_memory_query(request: BotRequest, query: str) -> bool:
    """Show the user's facts that match `query`, or all if it is empty; return whether a reply was sent."""
    if not query:
        await show_user_facts(request)
        return True
    if request.current_group:
        return False
    if matches := find_matching_facts(
        await request.context.memory.list_facts(FactOwner.for_user(request.conversation_turn.user_id)), query
    ):
        await show_user_facts(request, fact_ids=[fact.id for fact in matches])
    return bool(matches)


async def _handle_small_talk(request: BotRequest) -> None:
    """Acknowledge thanks, or reply to a greeting with usage help."""
    if is_thanks(request.arguments):
        await request.send_private(request.translate("welcome"))
    else:
        await request.send_notice(request.translate("ask-usage" if request.current_group else "ask-usage-private"))
