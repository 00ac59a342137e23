"""HTML exports with missing or renamed pages, and JSON that follows HTML."""

import json
import shutil
from itertools import combinations

import pytest

from backscroll.core.errors import ExportError
from backscroll.ingestion.exports.chats import list_exported_chats, stream_records
from tests.chat_builders import SENDERS, make_export, make_export_record, write_export
from tests.cli.test_import_and_docs import openai, run_cli
from tests.html_builders import make_export_page, make_message_html, write_pages

__all__ = ["openai", "run_cli"]

PAGE_NAMES = ["messages.html", "messages2.html", "messages3.html", "messages4.html"]
SUBSETS = [subset for size in (1, 2, 3) for subset in combinations(range(4), size)]


def write_linked_pages(directory, file_names, link_names=PAGE_NAMES):
    """Write a one-message page for each of `file_names` that is not None, and return `directory`."""
    directory.mkdir()
    (directory / "shop.html").write_text("<html><body>Not an export</body></html>")
    for index, name in enumerate(file_names):
        link = f'<a class="pagination block_link" href="{link_names[index - 1]}">\nPrevious messages\n</a>'
        blocks = [link * (index > 0), make_message_html(20 + index, "Eva", f"page {index}")]
        if name:
            (directory / name).write_text(make_export_page(blocks, next_page=[*link_names, None][index + 1]))
    return directory


def read_message_ids(path):
    """Return the message ids of the export at `path`."""
    return [entry["id"] for entry, _ in stream_records(*list_exported_chats(path))]


@pytest.mark.parametrize("has_rewritten_links", [False, True])
def test_renamed_pages_are_found_by_their_links(tmp_path, has_rewritten_links):
    for index, renamed in enumerate(SUBSETS):
        names = [
            f"part {9 - position}.html" if position in renamed else name for position, name in enumerate(PAGE_NAMES)
        ]
        directory = write_linked_pages(tmp_path / str(index), names, names if has_rewritten_links else PAGE_NAMES)
        for path in (directory, directory / names[renamed[0]], shutil.make_archive(directory, "zip", directory)):
            assert read_message_ids(tmp_path / path) == [20, 21, 22, 23], (names, path)


def test_any_missing_page_is_an_error(tmp_path):
    for index, missing in enumerate(SUBSETS):
        names = [None if position in missing else name for position, name in enumerate(PAGE_NAMES)]
        with pytest.raises(ExportError, match="is missing") as raised:
            read_message_ids(write_linked_pages(tmp_path / str(index), names))
        assert str(raised.value).split()[0] in [PAGE_NAMES[position] for position in missing]


def test_a_duplicate_of_a_page_is_not_read(tmp_path):
    directory = write_linked_pages(tmp_path / "export", PAGE_NAMES)
    shutil.copy(directory / PAGE_NAMES[1], directory / "messages2 (1).html")
    assert read_message_ids(directory) == [20, 21, 22, 23]


def test_the_command_names_a_missing_first_page_and_reads_a_renamed_one(run_cli, tmp_path):
    renumbered = write_linked_pages(tmp_path / "renumbered", [None, *PAGE_NAMES[:3]])
    assert "needs a whole export" in run_cli("import", renumbered, "--into", "Gardeners", "--prune", "--yes")
    assert "messages.html is missing" in run_cli("import", renumbered, "--into", "Gardeners", "--yes")
    renamed = write_linked_pages(tmp_path / "renamed", ["index.html", *PAGE_NAMES[1:]])
    assert "Gardeners: 4 new" in run_cli("import", renamed, "--into", "Gardeners", "--yes")


@pytest.mark.parametrize("order", ["html json erase", "html erase json", "erase json html"])
def test_an_erased_users_forward_is_erased_once_json_gives_its_id(run_cli, tmp_path, order):
    forward = """<div class="forwarded body"><div class="from_name">\nChen\n</div>
        <div class="text">\nMy quince tree has blight\n</div></div>"""
    write_pages(
        tmp_path / "html",
        [make_message_html(20, "Ben", "", before=forward), make_message_html(21, "Chen", "quince jam is ready")],
    )
    origin = {"forwarded_from": "Chen", "forwarded_from_id": f"user{SENDERS['Chen']}"}
    records = [
        make_export_record(20, "Ben", "My quince tree has blight", **origin),
        make_export_record(21, "Chen", "quince jam is ready"),
    ]
    write_export(tmp_path / "later.json", make_export(records))
    commands = {
        "html": ("import", "html", "--into", "Gardeners", "--yes"),
        "json": ("import", "later.json", "--yes"),
        "erase": ("memory", "erase", "--person", SENDERS["Chen"], "--yes"),
    }
    for step in [*order.split(), "html"]:
        run_cli(*commands[step])
    assert "quince" not in run_cli("search", "quince", "--json")
    assert json.loads(run_cli("chats", "--json"))[0]["messages"] == 7
