"""The commands' arguments and help texts. Their implementations are imported lazily, so that --help is fast."""

from pathlib import Path
from typing import Annotated
lazy import asyncio

from typer import Argument, Context, Option, Typer

from backscroll.core.models.documents import DEFAULT_MAX_PAGES, MAX_PAGES
lazy from backscroll.cli.commands.ask import parse_filters, run_ask, run_search
lazy from backscroll.cli.commands.backup import run_backup, run_restore
lazy from backscroll.cli.commands.chats import print_chats
lazy from backscroll.cli.commands.demo import run_demo
lazy from backscroll.cli.commands.doctor import run_doctor
lazy from backscroll.cli.commands.documents import add_documents, print_documents, remove_documents
lazy from backscroll.cli.commands.erase import run_erase
lazy from backscroll.cli.commands.evaluate import evaluate, generate_question_file
lazy from backscroll.cli.commands.feedback import print_feedback
lazy from backscroll.cli.commands.import_exports import import_exports
lazy from backscroll.cli.commands.maintenance import run_migrate, run_reindex
lazy from backscroll.cli.commands.memory import (
    add_fact,
    forget_fact,
    print_fact_owners,
    print_facts,
    print_graph,
    remove_expiry,
    replace_fact,
    restore_superseded,
    run_erase_user,
)
lazy from backscroll.cli.commands.run import run_bot
lazy from backscroll.cli.commands.subjects import print_subjects
lazy from backscroll.cli.commands.tokens import create_token, print_tokens, revoke_token
lazy from backscroll.cli.commands.web import run_mcp_server, run_web_server
lazy from backscroll.cli.model_preload import preload_models

app = Typer(
    help="Answers questions from a Telegram group's history.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

ChatName = Annotated[
    str | None, Option("--chat", metavar="NAME", help="The chat's title or id. Not needed where there is one chat.")
]
AsJson = Annotated[bool, Option("--json", help="Print JSON.")]
NoWait = Annotated[bool, Option("--no-wait", help="Return once words are searchable; `run` embeds the rest.")]
Yes = Annotated[bool, Option("--yes", "-y", help="Don't ask before sending messages to a paid embedding model.")]


@app.command("demo")
def handle_demo(question: Annotated[str | None, Argument(help="A question of your own.")] = None) -> None:
    """Answer from a bundled sample chat. Needs no token and no key."""
    asyncio.run(run_demo(question))


@app.command("run")
def handle_run(
    worker: Annotated[
        bool, Option("--worker", help="Take no updates from Telegram: only share the other processes' work.")
    ] = False,
) -> None:
    """Start the bot."""
    run_bot(worker_only=worker)


@app.command("import")
def handle_import(
    paths: Annotated[
        list[Path], Argument(metavar="PATH...", help="result.json or messages.html, its folder, or a zip or gzip.")
    ],
    names: Annotated[
        list[str] | None, Option("--chat", metavar="NAME", help="A chat to take from an account's export. Repeatable.")
    ] = None,
    into: Annotated[
        str | None, Option(metavar="CHAT", help="The known chat that HTML is of, or that a basic group became.")
    ] = None,
    prune: Annotated[bool, Option("--prune", help="Erase the messages that the export proves deleted.")] = False,
    no_wait: NoWait = False,
    yes: Annotated[bool, Option("--yes", "-y", help="Don't ask before paying for embeddings, or pruning.")] = False,
) -> None:
    """Import Telegram Desktop's exports, JSON or HTML."""
    asyncio.run(import_exports(paths, names or [], into=into, prune=prune, wait=not no_wait, consented=yes))


@app.command("ask")
def handle_ask(
    question: Annotated[list[str], Argument(metavar="QUESTION")], chat: ChatName = None, as_json: AsJson = False
) -> None:
    """Answer a question from a chat."""
    preload_models()
    asyncio.run(run_ask(" ".join(question), chat, as_json=as_json))


@app.command("search")
def handle_search(
    words: Annotated[list[str], Argument(metavar="WORDS")],
    chat: ChatName = None,
    person: Annotated[str | None, Option("--from", metavar="NAME", help="Only this person: a name or @name.")] = None,
    since: Annotated[str | None, Option(metavar="DATE", help="From the start of 2024, 2024-03 or 2024-03-15.")] = None,
    until: Annotated[str | None, Option(metavar="DATE", help="To the end of such a date.")] = None,
    topic: Annotated[str | None, Option(metavar="NAME", help="Only this forum topic.")] = None,
    subject: Annotated[str | None, Option(metavar="NAME", help="Only this subject: see `subjects`.")] = None,
    limit: Annotated[int, Option(min=1, max=100, help="How many passages to show.")] = 10,
    as_json: AsJson = False,
) -> None:
    """List the passages that match best."""
    preload_models()
    filters = parse_filters(person, since, until, topic, subject)
    asyncio.run(run_search(" ".join(words), chat, filters, limit, as_json=as_json))


@app.command("chats")
def handle_chats(as_json: AsJson = False) -> None:
    """List the stored chats."""
    asyncio.run(print_chats(as_json=as_json))


@app.command("doctor")
def handle_doctor() -> None:
    """Check the token, database, models, keys and disk, and say how to fix what is wrong."""
    asyncio.run(run_doctor())


@app.command("migrate")
def handle_migrate() -> None:
    """Create or upgrade the database's tables."""
    asyncio.run(run_migrate())


@app.command("backup")
def handle_backup(
    path: Annotated[Path, Argument(metavar="FILE")],
    yes: Annotated[bool, Option("--yes", "-y", help="Replace FILE if it exists.")] = False,
) -> None:
    """Save the whole database to a file, while the bot runs."""
    asyncio.run(run_backup(path, overwrite=yes))


@app.command("restore")
def handle_restore(
    path: Annotated[Path, Argument(metavar="FILE")],
    yes: Annotated[bool, Option("--yes", "-y", help="Replace what the database holds, without asking.")] = False,
) -> None:
    """Fill the database from a backup. Stop the bot first."""
    asyncio.run(run_restore(path, confirmed=yes))


@app.command("reindex")
def handle_reindex(no_wait: NoWait = False, yes: Yes = False) -> None:
    """Rebuild the index while answers go on, and change to EMBEDDING_MODEL if that is set."""
    asyncio.run(run_reindex(wait=not no_wait, consented=yes))


@app.command("erase")
def handle_erase(
    chat: Annotated[str, Option("--chat", metavar="NAME", help="The chat's title or id.")],
    yes: Annotated[bool, Option("--yes", "-y", help="Don't ask first.")] = False,
) -> None:
    """Erase a chat and everything derived from it."""
    asyncio.run(run_erase(chat, confirmed=yes))


@app.command("feedback")
def handle_feedback(
    chat: Annotated[str | None, Option("--chat", metavar="NAME", help="Only this chat: its title or id.")] = None,
    rejected: Annotated[bool, Option("--rejected", help="Those voted down instead, for you to label.")] = False,
) -> None:
    """Print the questions whose answers were voted up, as lines for `eval`."""
    asyncio.run(print_feedback(chat, rejected=rejected))


@app.command("eval")
def handle_eval(
    paths: Annotated[list[Path], Argument(metavar="QUESTIONS.jsonl...", help="Several files are pooled.")],
    run_out: Annotated[Path | None, Option(metavar="FILE", help="Write what each question found.")] = None,
    models: Annotated[
        list[str] | None, Option("--model", metavar="NAME", help="A language model, or none. Repeat it to compare.")
    ] = None,
    judge: Annotated[
        str | None, Option(metavar="NAME", help="The model that marks answers, or none. Default: LLM_MODEL.")
    ] = None,
    make: Annotated[
        int | None, Option(metavar="COUNT", min=1, max=5000, help="Write the file instead, from the chat's replies.")
    ] = None,
    chat: Annotated[
        str | None, Option(metavar="NAME", help="The chat for --make, and for questions that name none.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Measure how well questions with known answers are answered."""
    if make:
        asyncio.run(generate_question_file(paths, chat, make))
    else:
        asyncio.run(evaluate(paths, chat, models or [], judge, run_out, as_json=as_json))


@app.command("subjects")
def handle_subjects(chat: ChatName = None, as_json: AsJson = False) -> None:
    """List what a chat talks about."""
    asyncio.run(print_subjects(chat, as_json=as_json))


memory_app = Typer()
app.add_typer(memory_app, name="memory")
PersonId = Annotated[
    int | None, Option("--person", metavar="ID", min=1, max=2**52, help="A person's facts instead of a group's notes.")
]


@memory_app.callback(invoke_without_command=True)
def handle_memory(context: Context) -> None:
    """Show and change group notes and people's facts. Alone, it lists who has any."""
    if not context.invoked_subcommand:
        asyncio.run(print_fact_owners())


@memory_app.command("list")
def handle_memory_list(chat: ChatName = None, person: PersonId = None, as_json: AsJson = False) -> None:
    """List the facts, the latest first."""
    asyncio.run(print_facts(chat, person, as_json=as_json))


@memory_app.command("add")
def handle_memory_add(
    text: Annotated[list[str], Argument(metavar="TEXT", help="End it with `for 30d` to have it expire.")],
    chat: ChatName = None,
    person: PersonId = None,
    permanent: Annotated[bool, Option("--permanent", help="Store a closing `for 30d` as text.")] = False,
) -> None:
    """Remember a fact."""
    asyncio.run(add_fact(" ".join(text), chat, person, permanent=permanent))


@memory_app.command("replace")
def handle_memory_replace(old_id: int, new_id: int, chat: ChatName = None, person: PersonId = None) -> None:
    """Delete one fact in favour of another, which then answers its questions."""
    asyncio.run(replace_fact(old_id, new_id, chat, person))


@memory_app.command("undo")
def handle_memory_undo(
    fact_id: int,
    person: Annotated[int, Option(metavar="ID", min=1, max=2**52, help="Their Telegram id.")],
    keep_both: Annotated[bool, Option("--keep-both", help="Don't delete the newer fact.")] = False,
) -> None:
    """Delete a person's fact, and restore those that it superseded."""
    asyncio.run(restore_superseded(fact_id, person, keep_both=keep_both))


@memory_app.command("keep")
def handle_memory_keep(fact_id: int, chat: ChatName = None, person: PersonId = None) -> None:
    """Remove a fact's expiry."""
    asyncio.run(remove_expiry(fact_id, chat, person))


@memory_app.command("forget")
def handle_memory_forget(
    words: Annotated[list[str], Argument(metavar="ID|WORDS")], chat: ChatName = None, person: PersonId = None
) -> None:
    """Forget one fact."""
    asyncio.run(forget_fact(" ".join(words), chat, person))


@memory_app.command("graph")
def handle_memory_graph(
    entity: Annotated[str | None, Argument(help="Only around this entity, or those that a text names.")] = None,
    hops: Annotated[int, Option(min=1, max=4, help="How far around it.")] = 1,
    to: Annotated[str | None, Option(metavar="ENTITY", help="The shortest path to this one instead.")] = None,
    chat: ChatName = None,
    person: PersonId = None,
    as_json: AsJson = False,
) -> None:
    """Print the facts' triples."""
    asyncio.run(print_graph(entity, hops, to, chat, person, as_json=as_json))


@memory_app.command("erase")
def handle_memory_erase(
    person: Annotated[int, Option(metavar="ID", min=1, max=2**52, help="Their Telegram id.")],
    name: Annotated[list[str] | None, Option(help="Also what bears only this name, as in an HTML import.")] = None,
    yes: Annotated[bool, Option("--yes", "-y", help="Don't ask first.")] = False,
) -> None:
    """Erase a person everywhere, as /forgetme does."""
    asyncio.run(run_erase_user(person, name or [], confirmed=yes))


docs_app = Typer(help="Add, list and remove a chat's documents.", no_args_is_help=True)
app.add_typer(docs_app, name="docs")


@docs_app.command("add")
def handle_docs_add(
    sources: Annotated[list[str], Argument(metavar="PATH...", help="Files, folders and URLs.")],
    chat: ChatName = None,
    pages: Annotated[
        int, Option(metavar="COUNT", min=1, max=MAX_PAGES, help="How many pages a URL may bring, itself included.")
    ] = DEFAULT_MAX_PAGES,
    no_wait: NoWait = False,
    yes: Yes = False,
) -> None:
    """Add Markdown, JSON, PDF, HTML, DOCX or text. Adding one again replaces what changed."""
    asyncio.run(add_documents(sources, chat, max_pages=pages, wait=not no_wait, consented=yes))


@docs_app.command("list")
def handle_docs_list(chat: ChatName = None, as_json: AsJson = False) -> None:
    """List the documents."""
    asyncio.run(print_documents(chat, as_json=as_json))


@docs_app.command("remove")
def handle_docs_remove(
    names: Annotated[list[str], Argument(metavar="NAME...", help="As listed, or a folder that was added.")],
    chat: ChatName = None,
) -> None:
    """Remove documents from the index."""
    asyncio.run(remove_documents(names, chat))


ChatNames = Annotated[
    list[str] | None,
    Option("--chat", metavar="NAME", help="A chat's title or id. Repeatable. Not needed where there is one chat."),
]


@app.command("web")
def handle_web(port: Annotated[int, Option(min=0, max=65535, help="0 takes any free one.")] = 8765) -> None:
    """Serve the web app and the HTTP API on this machine, and print the link."""
    run_web_server(port)


@app.command("mcp")
def handle_mcp(chats: ChatNames = None) -> None:
    """Offer search, ask and read-thread to an assistant, over stdio."""
    run_mcp_server(chats or [])


token_app = Typer(help="Create, list and revoke tokens for the HTTP API.", no_args_is_help=True)
app.add_typer(token_app, name="token")


@token_app.command("create")
def handle_token_create(name: Annotated[str, Argument(help="What it is for.")], chats: ChatNames = None) -> None:
    """Print a new token that reads these chats."""
    asyncio.run(create_token(name, chats or []))


@token_app.command("list")
def handle_token_list() -> None:
    """List the tokens' names and chats."""
    asyncio.run(print_tokens())


@token_app.command("revoke")
def handle_token_revoke(name: str) -> None:
    """End a token at once."""
    asyncio.run(revoke_token(name))
