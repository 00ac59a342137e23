"""`backscroll eval`."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AsyncExitStack, contextmanager
from dataclasses import asdict, replace
from pathlib import Path
from typing import TextIO

from backscroll.answering.pipeline import Answerer
from backscroll.answering.planner import plan_query
from backscroll.cli.commands.chats import resolve_chat
from backscroll.cli.output import print_json, print_notice, print_text, show_progress_bar
from backscroll.cli.wiring import open_database, open_services
from backscroll.core.errors import BackscrollError, ProviderError
from backscroll.core.models.answers import Question
from backscroll.core.models.records import OPERATOR, Chat
from backscroll.core.settings import Settings, load_settings
from backscroll.evaluation.dataset import EvaluationCase, read_cases
from backscroll.evaluation.generation import generate_cases
from backscroll.evaluation.metrics import EvaluationMetrics, EvaluationReport, build_report
from backscroll.evaluation.runner import CaseResult, run_case
from backscroll.providers.stages import AnsweringModels
from backscroll.storage.chats.chats import list_chats
from backscroll.storage.db.database import Database
from backscroll.storage.index.vectors import count_pending_passages
lazy from backscroll.providers.llm.client import LanguageModel

NO_MODEL = "none"


async def evaluate(
    paths: Sequence[Path],
    chat_name: str | None,
    model_names: Sequence[str],
    judge_name: str | None,
    run_out: Path | None,
    *,
    as_json: bool,
) -> None:
    """Run the questions in `paths` with each of `model_names`, and print the metrics.

    If `run_out` is given, also write each question's result there.
    """
    settings = load_settings()
    cases_by_file = {path: read_cases(path) for path in paths}
    async with open_database(settings) as database, AsyncExitStack() as stack:
        cases = await _resolve_case_chats(database, cases_by_file, chat_name)
        models_by_name = {
            name: await _create_verified_model(settings, name, cases[0][0], stack)
            for name in dict.fromkeys([*model_names, *filter(None, [judge_name])])
        }
        services = await stack.enter_async_context(open_services(settings, database))
        print_notice(services.notice)
        default_models = services.models
        judge = models_by_name[judge_name] if judge_name else default_models.writer
        configurations: dict[str, AnsweringModels] = {
            name: replace(default_models, writer=models_by_name[name], planner=models_by_name[name])
            for name in model_names
        } or {default_models.writer.name if default_models.writer else NO_MODEL: default_models}
        output_paths = _get_output_paths(run_out, list(configurations), paths)
        reports = {}
        for name, models in configurations.items():
            results = await _run_cases(Answerer(database, models), cases, judge, name, output_paths.get(name))
            reports[name] = build_report(results, with_model=bool(models.writer or judge))
    if as_json:
        print_json({name: asdict(report) for name, report in reports.items()})
    else:
        _print_reports(reports)


async def generate_question_file(paths: Sequence[Path], chat_name: str | None, count: int) -> None:
    """Write up to `count` test questions, generated from the chat's replies, to the one new file in `paths`."""
    path, *extra_paths = paths
    if extra_paths or path.exists():
        raise BackscrollError("--make writes one new file: name one that does not exist yet.")
    settings = load_settings()
    async with open_database(settings) as database, AsyncExitStack() as stack:
        chat = await resolve_chat(database, chat_name)
        async with database.transaction() as tx:
            titles = [listed_chat.title.lower() for listed_chat in await list_chats(tx, OPERATOR)]
        chat_label = chat.title if titles.count(chat.title.lower()) == 1 else str(chat.telegram_id)
        model = _create_language_model(settings, None, stack) if settings.has_language_model else None
        print_notice(
            f"Questions and their replies go to {model.name}, to be reworded and checked."
            if model
            else "There is no language model, so the questions keep their wording and nothing checks the replies."
        )
        written_count = 0
        try:
            with _open_output(path) as file, show_progress_bar("Making questions") as set_progress:
                async for case in generate_cases(database, OPERATOR, chat, count, model):
                    print(case.model_copy(update={"chat": chat_label}).to_json_line(), file=file)
                    set_progress((written_count := written_count + 1) / count)
        except ProviderError as error:
            raise BackscrollError(
                f"{error} {path} holds the first {written_count}." if written_count else str(error)
            ) from None
        finally:
            if not written_count and path.exists():
                path.unlink()
    if not written_count:
        raise BackscrollError(f"{chat.title} has no question with a reply that could serve as a test.")
    print_text(
        f"Wrote {written_count} of {count} questions to {path}. Read them, and delete the lines that are no fair test."
    )


async def _resolve_case_chats(
    database: Database, cases_by_file: Mapping[Path, Mapping[int, EvaluationCase]], default_chat_name: str | None
) -> list[tuple[Chat, EvaluationCase]]:
    """Return (chat, case) for every case, warning if passages of those chats are pending embedding."""
    chats: dict[str | None, Chat] = {}
    pairs = []
    for path, cases in cases_by_file.items():
        for line_number, case in cases.items():
            if (name := case.chat or default_chat_name) not in chats:
                try:
                    chats[name] = await resolve_chat(database, name)
                except BackscrollError as error:
                    raise BackscrollError(f"{path}, line {line_number}: {error}") from None
            pairs.append((chats[name], case))
    async with database.transaction() as tx:
        if pending_count := await count_pending_passages(tx, [chat.key for chat in chats.values()]):
            print_notice(f"{pending_count:,} passages have no vector yet, so the metrics will be too low.")
    return pairs


def _create_language_model(settings: Settings, name: str | None, stack: AsyncExitStack) -> LanguageModel:
    """Return the language model `name`, or the default one; `stack` closes it."""
    model = LanguageModel(settings, name)
    stack.push_async_callback(model.close)
    return model


async def _create_verified_model(
    settings: Settings, name: str, chat: Chat, stack: AsyncExitStack
) -> LanguageModel | None:
    """Return the language model `name` after a successful test call, or None for NO_MODEL."""
    if name == NO_MODEL:
        return None
    if not settings.has_language_model:
        raise BackscrollError(f"To use the model {name}, set OPENAI_API_KEY or OPENAI_BASE_URL.")
    model = _create_language_model(settings, name, stack)
    # Answering falls back to quotes if the model fails, so a misspelt name would get the quotes' metrics.
    await plan_query(model, Question("What is new?", (chat,)))
    return model


def _get_output_paths(path: Path | None, model_names: Sequence[str], input_paths: Sequence[Path]) -> dict[str, Path]:
    """Return the --run-out path for each model; raise BackscrollError if one would overwrite an input."""
    if path is None:
        return {}
    paths = {
        model: path.parent / f"{path.stem}.{re.sub('[/:]', '-', model)}{path.suffix}" if len(model_names) > 1 else path
        for model in model_names
    }
    for output in paths.values():
        if output.exists() and any(map(output.samefile, input_paths)):
            raise BackscrollError(f"--run-out would overwrite the questions in {output}: name another file.")
    return paths


async def _run_cases(
    answerer: Answerer,
    cases: Sequence[tuple[Chat, EvaluationCase]],
    judge: LanguageModel | None,
    model_name: str,
    output_path: Path | None,
) -> list[CaseResult]:
    """Run `cases` and return their results, writing each as a JSON line to `output_path` if given."""
    results = []
    async with AsyncExitStack() as stack:
        file = stack.enter_context(_open_output(output_path)) if output_path else None
        set_progress = stack.enter_context(
            show_progress_bar("Asking" if model_name == NO_MODEL else f"Asking with {model_name}")
        )
        for chat, case in cases:
            results.append(await run_case(answerer, chat, case, judge))
            if file:
                print(json.dumps(results[-1].to_record(), ensure_ascii=False), file=file)
            set_progress(len(results) / len(cases))
    return results


@contextmanager
def _open_output(path: Path) -> Iterator[TextIO]:
    """Yield `path` opened line-buffered, so that an interrupted run keeps the results already paid for."""
    try:
        file = path.open("w", encoding="utf-8", errors="replace", buffering=1)
    except OSError as error:
        raise BackscrollError(f"Cannot write {path}: {error.strerror}.") from None
    with file:
        yield file


def _print_reports(reports: Mapping[str, EvaluationReport]) -> None:
    """Print each model's metrics by question kind, then the overall metrics side by side."""
    for name, report in reports.items():
        if report.by_kind:
            _print_table(f"kind ({name})" if len(reports) > 1 else "kind", report.by_kind)
            print_text()
    metric_names = dict.fromkeys(metric for report in reports.values() for metric in report.overall)
    _print_table(
        "language model",
        {
            metric_name: {model: report.overall.get(metric_name) for model, report in reports.items()}
            for metric_name in metric_names
        },
    )


def _print_table(first_header: str, rows: Mapping[str, EvaluationMetrics]) -> None:
    """Print `rows` as an aligned table, with "-" for missing values."""
    table = [[first_header, *next(iter(rows.values()))]]
    table += [[name, *("-" if value is None else str(value) for value in row.values())] for name, row in rows.items()]
    first_width, *widths = (max(map(len, column)) for column in zip(*table, strict=True))
    for name, *cells in table:
        print_text("  ".join([name.ljust(first_width), *map(str.rjust, cells, widths, strict=True)]))
