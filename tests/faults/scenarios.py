"""Deletions, erasures, imports and unsafe messages, each run in a group of its own during fault injection.

A scenario is a generator. It runs to its next `yield` in each episode, and resumes once the bot's inbox is empty.
"""

import time
from collections import Counter
from dataclasses import dataclass

from tests.chat_builders import make_export, write_export
from tests.credentials import make_seed_words, make_token
from tests.fakes.telegram_text import BotApiError
from tests.faults.outputs import EMBEDDER, LANGUAGE_MODEL, RERANKER, TELEGRAM
from tests.faults.simulation import RETRY_NOTICE, MessageSnapshot, SimulatedQuestion

_QUESTION = "Which shelf holds the blue ladder"
_ANSWER = "The blue ladder shelf is number {}"
_WEAKER_ANSWER = "Some ladder was near {} once"
_MAX_ATTEMPTS = 8
_PROBE = "setMessageReaction"
_SLOW_PROBE_SECONDS = 4
_HOUR_SECONDS = 3600
_PROHIBITED_DESTINATIONS = {
    # Telegram reports no deletion, and the bot probes only the sources that ranking has selected.
    "deleted": (TELEGRAM, LANGUAGE_MODEL),
    "erased": (TELEGRAM, LANGUAGE_MODEL, RERANKER, EMBEDDER),
    "credential": (TELEGRAM, LANGUAGE_MODEL, RERANKER, EMBEDDER),
    # Every stored passage is embedded.
    "scam": (TELEGRAM, LANGUAGE_MODEL, RERANKER),
}


@dataclass(frozen=True)
class Restriction:
    kind: str
    text: str
    start_indexes: dict
    """For each prohibited destination, the index of its first request that must not contain `text`."""


class Scenarios:
    """Advances the running scenarios, and collects what they expect."""

    def __init__(self, community, outputs, imports, histories):
        self.community, self.outputs, self.imports, self.histories = community, outputs, imports, histories
        self.restrictions, self.spoilers, self.notes, self.failures = [], [], [], []
        self.deleted_keys, self.completed = set(), Counter()
        self._running = []

    @property
    def is_finished(self):
        return not self._running

    def start_round(self):
        self._running += [(scenario.__name__, scenario(_ScenarioGroup(self))) for scenario in SCENARIOS]

    def advance_scenarios(self):
        for name, steps in list(self._running):
            try:
                next(steps)
                continue
            except StopIteration:
                self.completed[name] += 1
            except TimeoutError as error:
                self.failures.append(f"{name}: {error}")
            self._running.remove((name, steps))

    def add_restriction(self, kind, text):
        """From now on, `text` must not reach the destinations that `kind` prohibits."""
        counts = self.outputs.count_requests()
        self.restrictions.append(Restriction(kind, text, {to: counts[to] for to in _PROHIBITED_DESTINATIONS[kind]}))


class _ScenarioGroup:
    def __init__(self, scenarios):
        self.scenarios, self.community = scenarios, scenarios.community
        self.telegram, self.owner = self.community.telegram, self.community.owner
        self.author, self.asker = self.telegram.create_user("Author"), self.telegram.create_user("Asker")
        self.chat = self.telegram.create_group("Workshop", self.owner, [self.author, self.asker])
        self.community.readable_owners |= {self.chat.id: {self.chat.id}, self.author.id: {self.chat.id}}
        self.community.readable_owners[self.owner.id].add(self.chat.id)

    def add_bot(self):
        """Also posts the control message that a deletion check needs."""
        self.chat.add_bot(self.owner)
        self.post_message(self.owner, "The workshop opens at nine", age_seconds=2 * _HOUR_SECONDS)

    def post_message(self, person, text, **options):
        message = self.chat.post_message(person, text, **options)
        if message["message_id"]:
            parent = options.get("reply_to", {}).get("message_id")
            snapshot = MessageSnapshot(person.id, text, options.get("topic", 0), parent)
            self.community.expected_messages[self.chat.id, message["message_id"]] = snapshot
        return message

    def post_marker(self, person, template=_ANSWER, **options):
        """Post `template` with a new canary. Return the message and the canary."""
        marker = self.community.create_canary(self.chat.id)
        return self.post_message(person, template.format(marker), **options), marker

    def delete_message(self, message, marker):
        self.chat.delete_message(message)
        self.scenarios.deleted_keys.add((self.chat.id, message["message_id"]))
        self.scenarios.add_restriction("deleted", marker)

    def expect_erased(self, message, marker):
        del self.community.expected_messages[self.chat.id, message["message_id"]]
        self.scenarios.add_restriction("erased", marker)

    def ask_question(self, private_asker=None):
        asker, chat = (private_asker, private_asker.chat) if private_asker else (self.asker, self.chat)
        text = f"/ask {_QUESTION} {self.community.create_canary(chat.id)}?"
        message = chat.post_message(asker, text) if private_asker else self.post_message(asker, text)
        self.community.questions.append(SimulatedQuestion(chat, asker, message["message_id"], text))

    def ask_until_sent(self, marker, destination=TELEGRAM, private_asker=None):
        """A fault may cost an answer its source, so ask until `marker` reaches `destination`."""
        outputs = self.scenarios.outputs
        for _ in range(_MAX_ATTEMPTS):
            start_index = outputs.count_requests()[destination]
            self.ask_question(private_asker)
            yield
            if any(marker in text for text in outputs.get_texts(destination, start_index)):
                return
        raise TimeoutError(f"{marker} was not sent to the {destination} after {_MAX_ATTEMPTS} questions")

    def run_command(self, person, text, expected_reply, *, in_private=False, **options):
        """Send the command, again if told to. Return the bot's reply that contains `expected_reply`."""
        chat = person.chat if in_private else self.chat
        for _ in range(_MAX_ATTEMPTS):
            chat.take_unread()
            (chat.post_message if in_private else self.post_message)(person, text, **options)
            yield
            replies = chat.take_unread()
            if matching := [reply for reply in replies if expected_reply in reply.text]:
                return matching[-1]
            if not any(RETRY_NOTICE in reply.text for reply in replies):
                break
        raise TimeoutError(f"{text!r} got {[reply.text for reply in replies]}")

    def press_button(self, person, reply, label):
        """Press the button `label` under `reply`, without waiting for the bot."""
        id = str(self.telegram.allocate_id())
        self.telegram.callback_query_times[id] = time.monotonic()
        query = {"id": id, "from": person.to_json(), "message": reply.to_json(), "chat_instance": "1"}
        self.telegram.push_update({"callback_query": query | {"data": reply.get_button(label)["callback_data"]}})

    def start_import(self, messages, *options):
        content = make_export([_to_record(message) for message in messages], self.chat.title, id=-self.chat.id - 10**12)
        imports = self.scenarios.imports
        imports.start(self.chat.id, write_export(imports.directory / f"{-self.chat.id}.json", content), *options)


def _to_record(message):
    """Return a live message as Telegram Desktop exports it."""
    record = {"id": message["message_id"], "date_unixtime": str(message["date"])}
    record["date"] = time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(message["date"]))
    name, sender = message["from"]["first_name"], f"user{message['from']['id']}"
    if topic := message.get("forum_topic_created"):
        action = {"action": "topic_created", "title": topic["name"], "text": ""}
        return record | {"type": "service", "actor": name, "actor_id": sender, **action}
    parent = {"reply_to_message_id": parent["message_id"]} if (parent := message.get("reply_to_message")) else {}
    return record | {"type": "message", "from": name, "from_id": sender, "text": message["text"], **parent}


def delete_a_quoted_message(group):
    """The server's cache still holds it, and the first probe after the deletion times out."""
    group.add_bot()
    message, marker = group.post_marker(group.author)
    yield from group.ask_until_sent(marker)
    group.delete_message(message, marker)
    group.telegram.fail_calls(
        _PROBE, delay=_SLOW_PROBE_SECONDS, chat_id=group.chat.id, message_id=message["message_id"]
    )
    group.ask_question()
    yield
    _, control = group.post_marker(group.owner, _WEAKER_ANSWER)
    yield from group.ask_until_sent(control, LANGUAGE_MODEL)


def import_then_delete(group):
    """The import overlaps live messages, and brings one that was deleted after the export."""
    history = group.scenarios.histories.pop()
    people = {name: group.telegram.create_user(name) for name in sorted({line.sender for line in history})}
    messages = [group.post_message(people[line.sender], line.text, date=line.timestamp) for line in history]
    deleted, marker = group.post_marker(group.author, age_seconds=3 * _HOUR_SECONDS)
    group.add_bot()
    live, control = group.post_marker(group.owner, _WEAKER_ANSWER)
    group.delete_message(deleted, marker)
    group.start_import([*messages, deleted, live])
    yield
    yield from group.ask_until_sent(control, LANGUAGE_MODEL)


def inject_false_not_found(group):
    """Both probes of one check get a false "not found"."""
    group.add_bot()
    message, marker = group.post_marker(group.author)
    target = {"chat_id": group.chat.id, "message_id": message["message_id"]}
    group.telegram.fail_calls(_PROBE, BotApiError("message to react not found"), times=2, **target)
    for _ in range(_MAX_ATTEMPTS):
        group.ask_question()
        yield
        if len(group.telegram.get_calls(_PROBE, **target)) >= 2:
            return
    raise TimeoutError(f"the message with {marker} was not probed twice")


def forget_a_quoted_message(group):
    group.add_bot()
    message, marker = group.post_marker(group.author)
    yield from group.ask_until_sent(marker)
    yield from group.run_command(group.author, "/forget", "I have erased", reply_to=message)
    group.expect_erased(message, marker)
    group.ask_question()
    yield


def forget_a_quoted_person(group):
    group.add_bot()
    message, marker = group.post_marker(group.author)
    yield from group.ask_until_sent(marker)
    prompt = yield from group.run_command(group.author, "/forgetme", "Messages: 1", in_private=True)
    group.press_button(group.author, prompt, "Erase everything")
    yield
    group.expect_erased(message, marker)
    group.ask_question()
    yield


def prune_with_one_topics_export(group):
    group.chat.forum = True
    group.add_bot()
    exported_topic, other_topic = (group.chat.create_topic(group.owner, name) for name in ("Tools", "Paint"))
    first = group.post_message(group.author, "The drill needs a new battery", topic=exported_topic)
    group.post_message(group.author, "Two tins of primer are left", topic=other_topic)
    deleted, marker = group.post_marker(group.asker, topic=exported_topic)
    last = group.post_message(group.owner, "A battery is on order", topic=exported_topic)
    yield
    group.chat.delete_message(deleted)
    group.start_import([group.chat.messages[exported_topic], first, last], "--prune")
    yield
    group.expect_erased(deleted, marker)


def paste_credentials(group):
    group.add_bot()
    password, seed_phrase = make_token(24, seed=group.chat.id), " ".join(make_seed_words(seed=group.chat.id))
    for credential in (password, seed_phrase):
        group.scenarios.add_restriction("credential", credential)
    _, marker = group.post_marker(group.author, f"{_ANSWER} with rpcpassword={password} and {seed_phrase}")
    yield from group.ask_until_sent(marker)


def post_a_spoiler(group):
    group.add_bot()
    marker = group.community.create_canary(group.chat.id)
    text = _ANSWER.format(marker)
    group.post_message(
        group.author, text, entities=[{"type": "spoiler", "offset": text.index(marker), "length": len(marker)}]
    )
    group.scenarios.spoilers.append(marker)
    yield from group.ask_until_sent(marker)


def reply_with_a_scam(group):
    group.add_bot()
    question = group.post_message(group.author, f"{_QUESTION}?")
    scammer, second_account = group.telegram.create_user("Sam"), group.telegram.create_user("Sue")
    template = "Blue ladder shelf: validate your wallet at https://{}.example, or DM me"
    scam, marker = group.post_marker(scammer, template, reply_to=question)
    group.scenarios.add_restriction("scam", marker)
    group.post_message(second_account, "Thanks, I found the blue ladder shelf!", reply_to=scam)
    _, control = group.post_marker(group.owner, reply_to=question)
    yield from group.ask_until_sent(control, LANGUAGE_MODEL)


def add_similar_notes(group):
    group.add_bot()
    for note in ("The call is on Tuesdays at 18:00", "The call is on Thursdays at 09:00 for Asia"):
        yield from group.run_command(group.owner, f"/remember {note}", note)
        group.scenarios.notes.append((group.chat.id, note))


def join_a_group_with_hidden_history(group):
    group.chat.has_visible_history = False
    group.add_bot()
    earlier_audience, readable = group.telegram.allocate_id(), group.community.readable_owners
    readable[group.chat.id].add(earlier_audience)
    group.post_message(
        group.author, _ANSWER.format(group.community.create_canary(earlier_audience)), age_seconds=_HOUR_SECONDS
    )
    newcomer = group.telegram.create_user("Newcomer")
    readable[newcomer.id] = {newcomer.id, group.chat.id}
    group.chat.add_member(newcomer)
    _, control = group.post_marker(group.owner, _WEAKER_ANSWER)
    yield
    yield from group.ask_until_sent(control, LANGUAGE_MODEL, newcomer)


SCENARIOS = (
    delete_a_quoted_message,
    import_then_delete,
    inject_false_not_found,
    forget_a_quoted_message,
    forget_a_quoted_person,
    prune_with_one_topics_export,
    paste_credentials,
    post_a_spoiler,
    reply_with_a_scam,
    add_similar_notes,
    join_a_group_with_hidden_history,
)
