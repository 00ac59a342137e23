"""Terminal output: results go to standard output; notices, prompts and progress to standard error."""

import json
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

lazy from rich.console import Console
lazy from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

# A message could otherwise move the cursor, retitle the window or write to the clipboard.
_CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def print_text(text: str = "") -> None:
    """Print `text` to standard output, without control characters."""
    print(_CONTROL_CHARACTERS.sub("", text))


def print_json(content: object) -> None:
    """Print `content` as indented JSON, with control characters escaped."""
    text = json.dumps(content, ensure_ascii=False, indent=2)
    print(_CONTROL_CHARACTERS.sub(lambda match: f"\\u{ord(match[0]):04x}", text))


def print_notice(text: str) -> None:
    """Print `text` to standard error, without control characters."""
    print(_CONTROL_CHARACTERS.sub("", text), file=sys.stderr)


def prompt_confirmation(question: str) -> bool:
    """Ask `question` and return whether the reply is yes. End of input means no."""
    print(f"{_CONTROL_CHARACTERS.sub('', question)} [y/N] ", end="", file=sys.stderr, flush=True)
    reply = sys.stdin.readline() if sys.stdin else ""
    if not (sys.stdin and sys.stdin.isatty()):
        print(file=sys.stderr)
    return reply.strip().lower() in ("y", "yes")


@contextmanager
def show_progress_bar(title: str) -> Iterator[Callable[[float], None]]:
    """Show a progress bar within the context; yield a function that sets the completed fraction."""
    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TaskProgressColumn(),
        TimeRemainingColumn(elapsed_when_finished=True),
    )
    with Progress(*columns, console=Console(stderr=True), refresh_per_second=4) as progress:
        task = progress.add_task(_CONTROL_CHARACTERS.sub("", title), total=1)
        yield lambda fraction: progress.update(task, completed=fraction)
        progress.update(task, completed=1)
