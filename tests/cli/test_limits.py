"""Inputs far beyond a limit, passed to the CLI subprocess under memory and CPU time limits."""

import gzip
import os
import subprocess

import pytest

from backscroll.cli.commands.documents import MAX_FILES
from tests.bot.process import BACKSCROLL_EXECUTABLE

ULIMIT_SCRIPT = 'ulimit -v 2000000 -t 30; exec "$@"'


def write_nested_export(path):
    """Write a gzipped export with 10**7 nested arrays to `path`."""
    path.write_bytes(gzip.compress(b'{"name": "x", "type": "private_group", "id": 1, "messages": ' + b"[" * 10**7, 1))


def create_oversized_directory(path):
    """Create a directory at `path` with one more file than the limit."""
    path.mkdir()
    for number in range(MAX_FILES + 1):
        (path / f"{number}.md").touch()


def write_huge_file(path):
    """Write a sparse 10 GiB file to `path`."""
    with path.open("wb") as file:
        file.truncate(10 * 2**30)


@pytest.mark.parametrize(
    ("command", "create_input", "expected_error"),
    [
        (["import"], write_nested_export, "nested too deeply"),
        (["docs", "add"], create_oversized_directory, "over 10,000 documents"),
        (["eval"], write_huge_file, "larger than 50 MB"),
        (["restore"], write_huge_file, "backup"),
    ],
)
def test_oversized_input_is_rejected_with_a_one_line_error(
    database_url, tmp_path, command, create_input, expected_error
):
    create_input(path := tmp_path / "input")
    environment = os.environ | {"DATABASE_URL": database_url, "OPENBLAS_NUM_THREADS": "1"}
    arguments = ["bash", "-c", ULIMIT_SCRIPT, "-", BACKSCROLL_EXECUTABLE, *command, path]
    result = subprocess.run(arguments, env=environment, capture_output=True, text=True, timeout=120)
    assert (result.returncode, len(result.stderr.splitlines())) == (1, 1), result.stderr
    assert expected_error in result.stderr
