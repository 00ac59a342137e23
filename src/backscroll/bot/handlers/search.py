"""Handlers for /search and its pagination."""

from aiogram.utils.formatting import Bold

from backscroll.bot.handlers.coverage import describe_coverage
from backscroll.bot.permissions import GroupChecks, Permission
from backscroll.bot.quotas import consume_request_quota, get_groups_within_quota
from backscroll.bot.request import BotRequest
from backscroll.bot.sources.quote_redaction import track_quotes
from backscroll.bot.ui.keyboards import ButtonAction, StaleButtonError, build_button, get_page_links
from backscroll.bot.ui.rendering import join_lines, join_paragraphs, make_excerpt, render_source_list
from backscroll.core.models.answers import Answer, Outcome
from backscroll.storage.exchanges import AskedQuestion, ExchangeKind, find_exchange, record_exchange
from backscroll.usecases.search import search_page


async def handle_search(request: BotRequest) -> None:
    """Handle /search: record the query and show the first page of results."""
    if not request.arguments:
        await request.send_notice(request.translate("search-usage"))
    elif checks := await get_groups_within_quota(request):
        exchange_record = AskedQuestion(
            kind=ExchangeKind.SEARCH,
            room=request.message.chat.id,
            topic=request.message.topic,
            chat=request.current_group.chat.key if request.current_group else None,
            asker=request.user_id,
            question=request.arguments,
            searched=[group.chat.key for group in checks.granted],
        )
        async with request.context.database.transaction() as tx:
            exchange_id = await record_exchange(tx, exchange_record, Answer(Outcome.NOTHING))
        await _show_results_page(request, checks, exchange_id, request.arguments, 0)


async def handle_search_page(request: BotRequest) -> str | None:
    """Show another page of results; return a toast text if access is denied.

    The search runs again, so that no page shows what was erased or became inaccessible since the first.
    """
    exchange_id, page = request.parse_int_arguments(2)
    async with request.context.database.transaction() as tx:
        exchange_record = await find_exchange(tx, exchange_id)
        if (
            not exchange_record
            or exchange_record.kind != ExchangeKind.SEARCH
            or exchange_record.asker != request.user_id
        ):
            raise StaleButtonError
        searched_groups = [
            await request.context.groups.get_by_key(tx, chat_key) for chat_key in exchange_record.searched
        ]
    if request.current_group and exchange_record.chat != request.current_group.chat.key:
        raise StaleButtonError
    groups = [
        group
        for group in searched_groups
        if group and group.is_served and await request.has_permission(Permission.MEMBER, group)
    ]
    if not groups:
        return request.translate("only-member")
    if await consume_request_quota(request):
        await _show_results_page(request, GroupChecks(groups, []), exchange_id, exchange_record.question, page)
    return None


async def _show_results_page(
    request: BotRequest, checks: GroupChecks, exchange_id: int, query: str, page_index: int
) -> None:
    """Search for `query` and show the zero-based page `page_index` with buttons to its neighbours."""
    context, is_private = request.context, request.current_group is None
    translate = request.with_target_group(checks.granted[0]).translate
    scope = await request.build_scope(checks.granted, translate)
    page = await search_page(context.usecases, scope, scope.build_question(query), page_index)
    if not page.sources and page.page_count <= 1:
        coverage = await describe_coverage(context, scope, translate, show_group_names=is_private)
        no_results = join_lines(translate("no-results"), coverage)
        await request.edit_or_reply(join_paragraphs(no_results, checks.describe_failures(translate)))
        return
    heading = Bold(translate("results", words=make_excerpt(query, 60), page=page.index + 1, pages=page.page_count))
    buttons = [
        build_button(label, ButtonAction.SEARCH_PAGE, value=f"{exchange_id} {target_index}")
        for label, target_index in get_page_links(translate, page.index, range(page.page_count))
    ]
    results = render_source_list(page.sources, translate, show_group_names=is_private)
    content = join_paragraphs(heading, results, checks.describe_failures(translate, is_answered=True))
    await track_quotes(context, await request.edit_or_reply(content, [buttons]), page.sources)
