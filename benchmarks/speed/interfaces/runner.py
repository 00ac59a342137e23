"""Runs the benchmark of each interface: the bot with its Mini App, MCP and the CLI."""

import asyncio
import socket

from benchmarks.speed.harness import REPOSITORY_ROOT, BenchmarkHome
from benchmarks.speed.interfaces.mcp import time_mcp_tools
from benchmarks.speed.interfaces.telegram import TelegramBenchmark
from benchmarks.speed.interfaces.timing import InterfaceWorkload, OperationTimer
from benchmarks.speed.interfaces.web import WebBenchmark
from benchmarks.speed.results import ResultStore, log_progress
from tests.bot.process import BotProcess
from tests.fakes.telegram import FakeTelegram
from tests.web.server import ApiClient, sign_init_data

_DOCUMENT = REPOSITORY_ROOT / "docs" / "memory.md"
_UNLIMITED_QUOTAS = {"QUESTIONS_PER_PERSON": 10**6, "QUESTIONS_PER_GROUP": 10**6}


def time_interfaces(home: BenchmarkHome, workload: InterfaceWorkload, results: ResultStore, section: str) -> None:
    """Time `workload` through every interface and replace `section` of `results` with the metrics."""
    results.delete_section(section)
    with home.run_postgres() as url:
        for benchmark in (
            lambda timer: _time_bot_and_web(url, workload, timer),
            lambda timer: asyncio.run(time_mcp_tools(home, workload, timer)),
            lambda timer: _time_cli_commands(home, workload, timer),
        ):
            benchmark(timer := OperationTimer())
            results.record(section, timer.compute_metrics())


def _time_bot_and_web(database_url: str, workload: InterfaceWorkload, timer: OperationTimer) -> None:
    """Start a bot on `database_url` and time its commands and HTTP routes, one round per question."""
    with socket.create_server(("127.0.0.1", 0)) as probe_socket:
        port = probe_socket.getsockname()[1]
    # The Mini App needs a public address. Only the fake Telegram server sees it, and maps it to the port.
    settings = _UNLIMITED_QUOTAS | {"PUBLIC_URL": "https://bot.invalid", "LISTEN_PORT": port, "OPEN_TO_ALL": 1}
    with FakeTelegram() as telegram:
        telegram.webhook_port = port
        with BotProcess(telegram, database_url, **settings) as bot:
            admin = telegram.create_user("Olga")
            query = "SELECT telegram_id, (SELECT max(id) FROM messages WHERE chat = key) FROM chats WHERE title = $1"
            ((chat_id, last_message_id),) = bot.run_sql(query, workload.title)
            group = telegram.create_group(workload.title, admin, id=chat_id)
            # Skip the ids of messages that an earlier run posted and erased.
            group.last_message_id = last_message_id + 1000
            group.add_bot(admin)
            # Members can filter by a name only after the bot has seen that user.
            group.post_message(telegram.create_user(workload.sender_name, id=workload.sender_id), "Hello again")
            bot.wait_until_idle()
            client = ApiClient(port, f"tma {sign_init_data(admin, telegram.token)}")
            benchmarks = TelegramBenchmark(bot, group, workload, timer), WebBenchmark(client, chat_id, workload, timer)
            for round_number, question in enumerate(workload.questions, 1):
                log_progress(f"The bot and the web, round {round_number} of {len(workload.questions)}")
                for benchmark in benchmarks:
                    benchmark.run_round(question)


def _time_cli_commands(home: BenchmarkHome, workload: InterfaceWorkload, timer: OperationTimer) -> None:
    """Time each CLI command only once, because process startup dominates its duration."""
    chat_option = f"--chat={workload.title}"
    for command, *arguments in (
        ("chats",),
        ("subjects", chat_option),
        ("docs add", _DOCUMENT, chat_option),
        ("docs remove", _DOCUMENT.name, chat_option),
        ("memory graph", chat_option),
    ):
        with timer.measure(f"backscroll {command}"):
            home.run_cli(*command.split(), *arguments)
