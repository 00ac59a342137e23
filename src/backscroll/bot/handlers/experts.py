"""Handler for /who, which lists the members whose answers on a subject were most helpful."""

from aiogram.utils.formatting import Bold, Text, TextLink

from backscroll.bot.quotas import consume_request_quota
from backscroll.bot.request import BotRequest
from backscroll.bot.sources.quote_redaction import track_quotes
from backscroll.bot.telegram.client import MessageAddress
from backscroll.bot.ui.i18n import Translator
from backscroll.bot.ui.rendering import join_lines, join_paragraphs, make_excerpt, render_excerpt
from backscroll.core.models.answers import Source
from backscroll.usecases.search import find_experts

_MAX_SUBJECT_LENGTH = 200


async def handle_who(request: BotRequest) -> None:
    """Handle /who: privately list the most helpful members on the subject, each with their best answers."""
    context, translate, subject = request.context, request.translate, request.arguments[:_MAX_SUBJECT_LENGTH]
    if not subject:
        await request.send_notice(translate("who-usage"))
    elif await consume_request_quota(request):
        async with context.telegram.show_typing(MessageAddress.replying_to(request.message)):
            experts = await find_experts(
                context.usecases, await request.build_scope([request.group], translate), subject
            )
        heading = translate("who-heading" if experts else "who-nobody", subject=make_excerpt(subject, 60))
        content = join_paragraphs(heading, *(_render_expert(answers, translate) for answers in experts))
        sent = await request.reply_privately(content)
        await track_quotes(context, sent, [answer for answers in experts for answer in answers])


def _render_expert(answers: list[Source], translate: Translator) -> Text:
    """Render one member's name and their `answers`."""
    name = Bold(make_excerpt(answers[0].author, 40))
    return join_lines(name, *(_render_answer_line(answer, translate) for answer in answers))


def _render_answer_line(answer: Source, translate: Translator) -> Text:
    """Render the linked date of `answer`, and an excerpt unless it is unverified."""
    date = translate.format_date(answer.sent_at)
    excerpt = "" if answer.is_unverified else Text(": ", render_excerpt(answer, 90))
    return Text(TextLink(date, url=answer.link) if answer.link else date, excerpt)
