"""The fault run: replays the simulation in episodes, each with injected faults, and then lets the bot recover."""

import asyncio
import json
import random
import re
import signal
import time
from collections import Counter
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial

from backscroll.core.models.records import Origin
from backscroll.storage.db.database import Database
from backscroll.storage.db.schema import migrate_database
from tests.fakes.cohere import API_KEY, FakeCohere
from tests.fakes.openai import FakeOpenAI
from tests.fakes.telegram import FakeTelegram
from tests.faults.catalogue import SERVICE_FAULTS
from tests.faults.checks import filter_answers
from tests.faults.evidence import (
    DERIVED_DATA_QUERIES,
    FaultRunResult,
    build_link_prefixes,
    extract_prompts,
    fetch_derived_rows,
    fetch_stored_messages,
    take_snapshot,
)
from tests.faults.imports import Imports
from tests.faults.injection import TRIGGER_REQUEST_TYPES, FaultInjector
from tests.faults.outputs import DESTINATIONS, Outputs
from tests.faults.processes import BotSupervisor, RestartablePostgres
from tests.faults.scenarios import SCENARIOS, Scenarios
from tests.faults.simulation import ChatSimulation
from tests.faults.webhook import WebhookBalancer

_KILL_SIGNALS = {"bot: SIGKILL": signal.SIGKILL, "bot: SIGTERM": signal.SIGTERM}
_RESTART_SIGNALS = {"Postgres: fast restart": signal.SIGINT, "Postgres: immediate restart": signal.SIGQUIT}
_SUSPEND_FAULT = "bot: frozen"
_SUSPEND_SECONDS = 25
"""Long enough for the other processes to take over."""
_WAIT_TIMEOUT_SECONDS = 400
"""The timeout of each wait. It exceeds the bot's maximum retry delay."""
_MAX_QUESTION_RETRIES = 5
_UNEMBEDDED_PASSAGES_SQL = "SELECT chat, id FROM passages EXCEPT SELECT chat, passage FROM vectors"
_CLAIM_CODE = re.compile(r"\?start=(owner-\w+)")
_SKIP_TO_RECHECK = "UPDATE deletion_marks SET due_at = now(), confirmed_at = confirmed_at - interval '4 days'"
_FACTS = "SELECT person, text FROM facts WHERE chat = 0"
_IS_NOTE = f"origin = {Origin.NOTE:d}"
_NOTES = (
    f"SELECT telegram_id, text FROM facts JOIN passages USING (chat, text) JOIN chats ON key = chat WHERE {_IS_NOTE}"
)


@dataclass(frozen=True)
class FaultRunConfig:
    """The size and fault intensity of a fault run."""

    chat_count: int
    message_count: int
    question_count: int
    episode_count: int
    fault_rounds: int
    """How many times each service fault is scheduled."""
    max_consecutive_faults: int
    process_faults: tuple
    """Kills, restarts and suspensions, at most one per episode."""
    max_simultaneous_kills: int
    hang_seconds: float
    """The delay after which a hanging service closes the connection."""
    bot_commands: tuple
    scenario_episodes: range
    """Each starts a round of all scenarios."""


FULL_CONFIG = FaultRunConfig(
    chat_count=20,
    message_count=20_000,
    question_count=200,
    episode_count=40,
    fault_rounds=2,
    max_consecutive_faults=3,
    process_faults=(*_KILL_SIGNALS, *_RESTART_SIGNALS) * 6 + (_SUSPEND_FAULT,) * 3,
    max_simultaneous_kills=3,
    hang_seconds=90,
    bot_commands=("run", "run", "run --worker"),
    scenario_episodes=range(0, 40, 8),
)
SHORT_CONFIG = FaultRunConfig(
    chat_count=4,
    message_count=400,
    question_count=24,
    episode_count=4,
    fault_rounds=1,
    max_consecutive_faults=1,
    process_faults=(*_KILL_SIGNALS, *_RESTART_SIGNALS),
    max_simultaneous_kills=1,
    hang_seconds=0.5,
    bot_commands=("run", "run"),
    scenario_episodes=range(1),
)


def run_faults(config, seed, load_histories, work_directory, report=lambda line: None):
    """Execute a fault run and return its result. The logs and the database remain in `work_directory`.

    `load_histories(rng, chat_count, length)` returns the messages to replay.
    """
    with ExitStack() as stack:
        return _FaultRunner(config, seed, load_histories, work_directory, stack).run_episodes(report)


async def _migrate_database(url):
    """Apply all migrations to the database at `url`."""
    database = Database(url)
    await migrate_database(database)
    await database.close()


class _FaultRunner:
    """Owns the fake servers, Postgres, bot processes and simulation of one fault run."""

    def __init__(self, config, seed, load_histories, work_directory, stack):
        self.config, self.rng = config, random.Random(f"faults {seed}")
        services = [stack.enter_context(service()) for service in (FakeTelegram, FakeOpenAI, FakeCohere)]
        self.telegram, self.openai, self.cohere = services
        self.injector = FaultInjector(*services, config.hang_seconds)
        simulation_rng = random.Random(f"talk {seed}")
        chat_histories = load_histories(
            simulation_rng, config.chat_count + len(config.scenario_episodes), config.message_count // config.chat_count
        )
        self.simulation = ChatSimulation(
            self.telegram, simulation_rng, chat_histories[: config.chat_count], config.question_count
        )
        self.postgres = stack.enter_context(RestartablePostgres(work_directory / "postgres"))
        self.run_sql = partial(self.postgres.run_sql, "faults")
        settings = {
            "BOT_TOKEN": self.telegram.token,
            "TELEGRAM_API_URL": self.telegram.url,
            "DATABASE_URL": self.postgres.get_url("faults"),
            "EMBEDDING_MODEL": "openai:text-embedding-3-small",
            **self.openai.environment,
            **self.cohere.environment,
        }
        self.bots = stack.enter_context(BotSupervisor(work_directory, config.bot_commands, settings))
        self.process_fault_counts = Counter(dict.fromkeys(config.process_faults, 0))
        self.outputs, self.imports = Outputs(*services), Imports(work_directory, self.bots, self.run_sql)
        self.scenarios = Scenarios(self.simulation, self.outputs, self.imports, chat_histories[config.chat_count :])
        ports = [port for port, command in zip(self.bots.ports, config.bot_commands, strict=True) if command == "run"]
        self.webhook = WebhookBalancer(self.telegram, ports, self.injector.record_webhook_delivery)
        self.backup_path, self.backup = work_directory / "faults.backup", None

    def run_episodes(self, report):
        """Run all episodes, passing a progress line for each to `report`; wait for recovery and return the result."""
        self.postgres.run_sql("postgres", "CREATE DATABASE faults")
        asyncio.run(_migrate_database(self.postgres.get_url("faults")))
        self._wait_until(lambda: self.telegram.get_calls("getUpdates"), "the first poll")
        self._claim_ownership()
        (first_step, *steps), episode_count = self.simulation.steps, self.config.episode_count
        # The bot detects a wrong vector dimension only by comparison with a stored vector.
        first_step()
        self._wait_until(lambda: self.run_sql("SELECT FROM vectors"), "the first vector")
        faults = {
            service: self._schedule_faults(names, self.config.fault_rounds) for service, names in SERVICE_FAULTS.items()
        }
        for episode, process_faults in enumerate(self._schedule_faults(self.config.process_faults, 1)):
            service_faults = {service: self._repeat_faults(schedule[episode]) for service, schedule in faults.items()}
            report(f"Episode {episode + 1} of {episode_count}: {process_faults} {service_faults}")
            if episode == episode_count // 2:
                self._switch_to_webhook()
            if episode in self.config.scenario_episodes:
                self.scenarios.start_round()
            self._run_episode(
                steps[episode * len(steps) // episode_count : (episode + 1) * len(steps) // episode_count],
                service_faults,
                process_faults,
            )
            if episode == 0:
                # Chats are processed concurrently, so a private question can overtake the bot's joining of a group.
                self.simulation.retry_deferred_questions("can't see you in any group")
                self._wait_until(self._is_idle, "the inbox to empty")
            if episode == self.config.scenario_episodes[-1]:
                self.bots.run_cli("backup", str(self.backup_path))
                self.backup = take_snapshot(self.run_sql)
        self.injector.set_faults({})
        self._recover()
        return self._collect_result()

    def _claim_ownership(self):
        """A non_owner adds the bot before the operator opens the link, and opens it after them."""
        non_owner, code = self.telegram.create_user("Stranger"), _CLAIM_CODE.search(self.bots.log)[1]
        group = self.telegram.create_group("Unapproved", non_owner)
        self.simulation.readable_owners |= {non_owner.id: set(), group.id: set()}
        group.add_bot(non_owner)
        group.post_message(non_owner, "This must not be stored")
        for person in (self.simulation.owner, non_owner):
            self._wait_until(self._is_idle, "the inbox to empty")
            person.chat.post_message(person, f"/start {code}")
        self._wait_until(self._is_idle, "the inbox to empty")

    def _switch_to_webhook(self):
        self.injector.set_faults({})
        self.bots.restart_with(PUBLIC_URL="https://bot.invalid")
        self._wait_until(lambda: self.telegram.webhook, "the webhook")

    def _schedule_faults(self, names, rounds):
        """Distribute `rounds` copies of `names` randomly and evenly; return one list per episode."""
        shuffled = list(names) * rounds
        self.rng.shuffle(shuffled)
        schedule = [shuffled[start :: self.config.episode_count] for start in range(self.config.episode_count)]
        return self.rng.sample(schedule, len(schedule))

    def _repeat_faults(self, names):
        """Return `names` with each repeated 1 to `max_consecutive_faults` times."""
        return [name for name in names for _ in range(self.rng.randint(1, self.config.max_consecutive_faults))]

    def _run_episode(self, steps, service_faults, process_faults):
        """Run `steps` under `service_faults`, inject `process_faults` during processing, and wait until idle."""
        if set(process_faults) - set(_RESTART_SIGNALS):
            self._wait_until(lambda: self.bots.are_all_running, "the bots to start")
        self.injector.set_faults(service_faults)
        self.simulation.retry_deferred_questions()
        self.scenarios.advance_scenarios()
        self._wait_until(lambda: self.imports.are_writing, "the imports to store their first messages")
        # Half of the steps run later, so that faults affect both new messages and questions in progress.
        for step in steps[: len(steps) // 2]:
            step()
        trigger, delay = self.rng.choice(TRIGGER_REQUEST_TYPES), self.rng.uniform(0, 0.05)
        self._wait_until(
            lambda: trigger in self.injector.seen_request_types or self._is_idle(),
            "the request that triggers the fault",
        )
        for step in steps[len(steps) // 2 :]:
            step()
        time.sleep(delay)
        for fault in process_faults:
            self._inject_process_fault(fault)
        self._wait_until(self._is_idle, "the inbox to empty")

    def _inject_process_fault(self, fault):
        """Kill or suspend random bot processes, or restart Postgres, according to `fault`."""
        process_count = self.rng.randint(1, self.config.max_simultaneous_kills)
        indexes = self.rng.sample(range(len(self.config.bot_commands)), process_count)
        if fault in _KILL_SIGNALS:
            self.bots.signal_processes(indexes, _KILL_SIGNALS[fault])
            self.imports.kill()
        elif fault in _RESTART_SIGNALS:
            self.postgres.restart(_RESTART_SIGNALS[fault])
        else:
            self.bots.suspend_process(indexes[0], _SUSPEND_SECONDS)
        self.process_fault_counts[fault] += 1

    def _recover(self):
        """Retry deferred questions, wait until every passage is embedded, and stop the bots."""
        while not self.scenarios.is_finished:
            self.scenarios.advance_scenarios()
            self._wait_until(self._is_idle, "the inbox to empty")
        for _ in range(_MAX_QUESTION_RETRIES):
            if self.simulation.retry_deferred_questions():
                self._wait_until(self._is_idle, "the inbox to empty")
        self.run_sql(_SKIP_TO_RECHECK)
        self._poll_condition(lambda: not self.run_sql("SELECT FROM deletion_marks WHERE due_at <= now()"))
        self._poll_condition(self._are_quotes_redacted)
        self._poll_condition(lambda: not self.run_sql(f"{_UNEMBEDDED_PASSAGES_SQL} LIMIT 1"))
        self.bots.stop()

    def _is_idle(self):
        """Return whether Telegram has no pending update and the inbox has no unprocessed entry."""
        is_input_done = self.imports.are_finished and not self.telegram.pending_updates
        return is_input_done and not self.run_sql("SELECT FROM inbox WHERE stage IN (0, 1) LIMIT 1")

    def _get_posted_texts(self):
        return [sent.text for chat in self.telegram.chats.values() for sent in chat.bot_messages]

    def _are_quotes_redacted(self):
        posted = "\n".join(self._get_posted_texts())
        return not any(
            restriction.text in posted for restriction in self.scenarios.restrictions if restriction.kind == "erased"
        )

    def _wait_until(self, condition, description):
        """Block until `condition()` is true; on timeout, fail with `description` and the end of the log."""
        assert self._poll_condition(condition), f"timed out waiting for {description}:\n{self.bots.log[-3000:]}"

    def _poll_condition(self, condition):
        """Poll `condition`, restarting exited bots meanwhile; return whether it became true before the timeout."""
        deadline = time.monotonic() + _WAIT_TIMEOUT_SECONDS
        while time.monotonic() < deadline:
            self.bots.restart_exited()
            self.imports.supervise()
            if condition():
                return True
            time.sleep(0.05)
        return False

    def _rebuild_index(self):
        """Reindex a copy of the database from its messages alone and return the derived rows."""
        self.postgres.disconnect()
        self.postgres.run_sql("postgres", "CREATE DATABASE rebuilt TEMPLATE faults")
        self.postgres.run_sql(
            "rebuilt", f"TRUNCATE waiting, {', '.join(DERIVED_DATA_QUERIES.keys() - {'terms', 'passages', 'vectors'})}"
        )
        # A note's passage is written with the note, and `reindex` renews only its terms.
        self.postgres.run_sql("rebuilt", f"DELETE FROM passages WHERE NOT {_IS_NOTE}")
        self.postgres.run_sql(
            "rebuilt", "DELETE FROM vectors WHERE (chat, passage) NOT IN (SELECT chat, id FROM passages)"
        )
        self.bots.run_cli("reindex", "--yes", DATABASE_URL=self.postgres.get_url("rebuilt"))
        return fetch_derived_rows(partial(self.postgres.run_sql, "rebuilt"))

    def _restore_backup(self):
        """Over a copy of the final database. Return the snapshot of the result."""
        self.postgres.disconnect()
        self.postgres.run_sql("postgres", "CREATE DATABASE restored TEMPLATE faults")
        self.bots.run_cli("restore", str(self.backup_path), "--yes", DATABASE_URL=self.postgres.get_url("restored"))
        return take_snapshot(partial(self.postgres.run_sql, "restored"))

    def _collect_result(self):
        """Return the expected and the observed state for the checks."""
        simulation, calls, scenarios = self.simulation, self.telegram.calls, self.scenarios
        replies = {question.text: [reply.text for reply in question.replies] for question in simulation.questions}
        return FaultRunResult(
            # A deleted message stays stored until a question makes the bot probe it.
            expected_messages={
                key: snapshot
                for key, snapshot in simulation.expected_messages.items()
                if key not in scenarios.deleted_keys
            },
            stored_messages=[
                (key, snapshot)
                for key, snapshot in fetch_stored_messages(self.run_sql)
                if key not in scenarios.deleted_keys
            ],
            expected_facts=simulation.facts,
            stored_facts=self.run_sql(_FACTS),
            inbox_entries=self.run_sql("SELECT id, stage, task FROM inbox"),
            replies=replies,
            canary_owners=simulation.canary_owners,
            readable_owners=simulation.readable_owners,
            link_prefixes=build_link_prefixes(self.telegram.chats.values()),
            telegram_calls=[(params["chat_id"], json.dumps(params)) for _, params in calls if "text" in params],
            prompts=list(extract_prompts(self.openai.requests + self.cohere.requests)),
            secrets=[self.telegram.token.partition(":")[2], self.openai.key, API_KEY],
            unexpected_exits=self.bots.unexpected_exits,
            unembedded_passages=self.run_sql(_UNEMBEDDED_PASSAGES_SQL),
            derived_rows=fetch_derived_rows(self.run_sql),
            rebuilt_rows=self._rebuild_index(),
            log=self.bots.log + self.postgres.log,
            counts=self._count_events(replies),
            restrictions=scenarios.restrictions,
            outputs={destination: self.outputs.get_texts(destination) for destination in DESTINATIONS},
            spoilers=scenarios.spoilers,
            posted_texts=self._get_posted_texts(),
            expected_notes=scenarios.notes,
            stored_notes=self.run_sql(_NOTES),
            scenario_failures=scenarios.failures,
            database=take_snapshot(self.run_sql),
            backup=self.backup,
            restored=self._restore_backup(),
            owner_ids=[
                id for (ids,) in self.run_sql("SELECT value FROM state WHERE key = 'owners'") for id in json.loads(ids)
            ],
            expected_owner_id=simulation.owner.id,
        )

    def _count_events(self, replies):
        """Return the counts of messages, questions, answers and injected faults, by label."""
        simulation, injected_counts = self.simulation, self.injector.injected_counts
        answer_counts = [len(filter_answers(texts)) for texts in replies.values()]
        faults = [f"{service}: {name}" for service, names in SERVICE_FAULTS.items() for name in names]
        return {
            "messages": len(simulation.expected_messages),
            "replies": sum(bool(message.reply_to) for message in simulation.expected_messages.values()),
            "messages in topics": sum(bool(message.topic) for message in simulation.expected_messages.values()),
            "edits": simulation.edit_count,
            "facts": len(simulation.facts),
            "questions": len(answer_counts),
            "private questions": sum(question.chat.kind == "private" for question in simulation.questions),
            "questions answered": sum(map(bool, answer_counts)),
            "answers repeated": sum(count - 1 for count in answer_counts if count),
            "questions asked again when told to": simulation.retry_count,
            "starts that failed": self.bots.failed_start_count,
            "imports interrupted": self.imports.interrupted_count,
            "webhook: delivery": self.webhook.delivered_count,
            "webhook: lost response": self.webhook.lost_response_count,
            **{f"scenario: {scenario.__name__}": self.scenarios.completed[scenario.__name__] for scenario in SCENARIOS},
            **self.process_fault_counts,
            **{name: injected_counts[name] for name in faults},
        }
