"""Runs `backscroll eval` against a loopback model server that replays each question's `hypothetical` field.

usage, from the repository's root: python -m benchmarks.replay_hyde QUESTIONS.jsonl... [options of `eval`]

That measures the search with a strong model's real HyDE answers, without a key. The answers that the fake server
generates are meaningless, so read only the retrieval metrics.
"""

import json
import os
import subprocess
import sys
from itertools import takewhile
from pathlib import Path
from typing import Any

from tests.fakes.openai import FakeOpenAI, quote_first_source


def main(arguments: list[str]) -> int:
    """Run `backscroll eval` with `arguments` against the replaying server and return its exit status."""
    files = takewhile(lambda argument: not argument.startswith("-"), arguments)
    cases = [json.loads(line) for file in files for line in Path(file).read_text(encoding="utf-8").splitlines()]
    hypotheticals = {case["question"]: case["hypothetical"] for case in cases}

    def generate_reply(request: Any) -> str:
        if "response_format" in request.body:
            return json.dumps({"hypothetical": hypotheticals[request.data["question"]]})
        return quote_first_source(request)

    with FakeOpenAI(generate_reply) as server:
        command = [sys.executable, "-m", "backscroll", "eval", *arguments, "--judge", "none"]
        return subprocess.run(command, env=os.environ | server.environment).returncode


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
