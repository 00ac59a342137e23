"""`backscroll subjects`."""

from dataclasses import asdict

from backscroll.cli.commands.chats import resolve_chat
from backscroll.cli.output import print_json, print_text
from backscroll.cli.wiring import open_database
from backscroll.core.models.records import OPERATOR
from backscroll.core.settings import load_settings
from backscroll.ingestion.subjects.assignment import MIN_PASSAGES_TO_CLUSTER, update_subjects
from backscroll.ingestion.subjects.keywords import MIN_KEYWORD_SENDERS
from backscroll.storage.index.subjects import list_subjects


async def print_subjects(chat_name: str | None, *, as_json: bool) -> None:
    """Update the named chat's subjects, and print them with their sizes and keywords."""
    async with open_database(load_settings()) as database:
        chat = await resolve_chat(database, chat_name)
        await update_subjects(database, chat.key, None)
        async with database.transaction() as tx:
            subjects = await list_subjects(tx, OPERATOR, chat.key)
    if as_json:
        print_json([asdict(subject) for subject in subjects])
    elif not subjects:
        print_text(
            f"{chat.title} has no subjects yet. They take at least {MIN_PASSAGES_TO_CLUSTER} embedded passages, "
            f"and words that {MIN_KEYWORD_SENDERS} people share."
        )
    else:
        width = max(len(subject.name) for subject in subjects)
        print_text(f"{'passages':>9}  {'subject':{width}}  key words")
        for subject in subjects:
            print_text(f"{subject.size:>9,}  {subject.name:{width}}  {' '.join(subject.key_words)}")
