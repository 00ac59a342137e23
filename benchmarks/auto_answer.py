"""Measures how often auto-answer would reply, and how often the reply would cite labelled evidence.

usage: python benchmarks/auto_answer.py QUESTIONS.jsonl...

Asks each question of the stored chat that it names, as the bot does when auto-answer is on.
"""

import asyncio
import json
import sys
from pathlib import Path

from backscroll.bot.updates.classification import is_standalone_question
from backscroll.cli.commands.chats import resolve_chat
from backscroll.cli.wiring import open_services
from backscroll.core.models.answers import Question
from backscroll.core.models.records import Audience, get_message_number
from backscroll.core.settings import load_settings
from backscroll.usecases.auto_answer import RUNNER_UP_THRESHOLD, select_unambiguous_source


async def main(paths: list[str]) -> None:
    """Print the reply count and precision at each runner-up threshold for the questions in `paths`."""
    questions = [json.loads(line) for path in paths for line in Path(path).read_text("utf-8").splitlines()]
    hits_by_threshold: dict[float, list[bool]] = {
        threshold: [] for threshold in sorted({0.5, 0.6, 0.7, 0.8, 1.0, RUNNER_UP_THRESHOLD})
    }
    async with open_services(load_settings()) as services:
        for case in filter(lambda case: is_standalone_question(case["question"]), questions):
            chat = await resolve_chat(services.database, case["chat"])
            question = Question(case["question"], (chat,))
            result = await services.answerer.answer_question(Audience.from_chats(chat.key), question, use_model=False)
            for threshold, hits in hits_by_threshold.items():
                if source := select_unambiguous_source(result, threshold):
                    hits.append(not set(case["evidence"]).isdisjoint(map(get_message_number, source.message_ids)))
    print(
        f"{len(questions)} questions. The bot is silent if another passage reaches a confidence of "
        f"{RUNNER_UP_THRESHOLD}."
    )
    for threshold, hits in hits_by_threshold.items():
        print(f"{threshold:.2f}: {sum(hits)} of {len(hits)} replies cite evidence")


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1:]))
