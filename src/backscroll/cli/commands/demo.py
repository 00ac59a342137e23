"""`backscroll demo`."""

from pathlib import Path

from backscroll.cli.commands.ask import print_answer
from backscroll.cli.output import print_notice, print_text
from backscroll.cli.wiring import DEMO_DATABASE, open_database, open_services
from backscroll.core.models.answers import Question
from backscroll.core.models.records import OPERATOR
from backscroll.core.settings import Settings, load_settings
from backscroll.ingestion.exports.chats import list_exported_chats
from backscroll.ingestion.exports.importer import import_chat
from backscroll.ingestion.indexing.embedding import embed_all_pending

SAMPLE_CHAT_PATH = Path(__file__).with_name("sample_chat.json")
_DEFAULT_QUESTION = "Why does my 3D print come unstuck?"


async def run_demo(text: str | None) -> None:
    """Import the sample chat into the demo database, and print the answer to `text` or a default question."""
    # Copy only backscroll_home: the demo must not touch real data or use an API key.
    settings = Settings.model_construct(backscroll_home=load_settings().backscroll_home)
    async with open_database(settings, DEMO_DATABASE) as database, open_services(settings, database) as services:
        print_notice(services.notice)
        chat = (await import_chat(database, list_exported_chats(SAMPLE_CHAT_PATH)[0])).chat
        await embed_all_pending(database, services.embedder, [chat.key])
        question = Question(text or _DEFAULT_QUESTION, (chat,))
        answer = (await services.answerer.answer_question(OPERATOR, question)).answer
    print_text(f"{chat.title} is an invented chat, so its links lead nowhere.\n\nQ: {question.text}\n")
    print_answer(answer)
    if not text:
        print_text('\nTry your own: backscroll demo "Is it open on Sundays?"')
