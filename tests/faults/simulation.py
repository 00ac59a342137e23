"""Simulates the users of a fault run on the fake Telegram server and records the expected final state.

A canary is a word that only one audience may see. A group's canary is in its title, its authors' names and
seeded messages; a user's is in a fact. Each question has its own, which also identifies its prompts.
"""

from collections import deque
from dataclasses import dataclass
from functools import partial
from itertools import count
from typing import NamedTuple

from tests.fakes.loopback import split_words
from tests.fakes.telegram_chats import FakeChat, FakeUser

RETRY_NOTICE = "try again in a minute"
_GROUP_OPTIONS = [{"forum": True}, {"kind": "group"}, {"username": "public_chat"}, {}]
_CANARY_MESSAGE = "Our spare key is kept behind the {} sign"
_CANARY_QUESTION = "Where is our spare key kept"
_CANARY_MESSAGE_INTERVAL = 100
_EDIT_PROBABILITY = 0.03
_PRIVATE_QUESTION_FRACTION = 0.3


class MessageSnapshot(NamedTuple):
    """The fields of a message that are compared with the database."""

    sender: int
    text: str
    topic: int
    reply_to: int | None


@dataclass
class SimulatedQuestion:
    """A question that a simulated user has sent."""

    chat: FakeChat
    asker: FakeUser
    message_id: int
    text: str

    @property
    def replies(self):
        """The bot's replies. Private replies have no reply link, so each user asks only once in private."""
        if self.chat.kind == "private":
            return [
                message
                for message in self.chat.bot_messages
                if message.id > self.message_id and "I'll remember" not in message.text
            ]
        return [message for message in self.chat.bot_messages if message.reply_to == self.message_id]


class ChatSimulation:
    """Simulated groups and users. Calling each of `steps` in order replays the histories and asks the questions."""

    def __init__(self, telegram, rng, histories, question_count):
        self.telegram, self.rng = telegram, rng
        self.canary_owners = {}
        """The id of the group or user that owns each canary."""
        self.readable_owners = {}
        """For each chat, the owners whose canaries it may see."""
        self.expected_messages, self.questions, self.facts = {}, [], []
        self.edit_count = self.retry_count = 0
        self._canary_numbers = count(1000)
        self.owner = telegram.create_user("Olga")
        self.groups = [_SimulatedGroup(self, index, history) for index, history in enumerate(histories)]
        self.readable_owners[self.owner.id] = {group.chat.id for group in self.groups}
        self.steps = self._build_steps(question_count)

    def create_canary(self, owner_id):
        """Return a new canary that belongs to `owner_id`."""
        word = f"canary{next(self._canary_numbers)}x"
        self.canary_owners[word] = owner_id
        return word

    def retry_deferred_questions(self, notice=RETRY_NOTICE):
        """Resend the questions whose only replies contain `notice`; return whether there were any."""
        deferred = [
            candidate
            for candidate in self.questions
            if candidate.replies and all(notice in reply.text for reply in candidate.replies)
        ]
        for question in deferred:
            question.message_id = question.chat.post_message(question.asker, question.text)["message_id"]
        self.retry_count += len(deferred)
        return bool(deferred)

    def _build_steps(self, question_count):
        """Return steps that randomly interleave the groups' histories, with the questions evenly spaced among them."""
        steps = [group.replay_next_message for group in self.groups for _ in group.pending_messages]
        self.rng.shuffle(steps)
        steps_per_question, askers = len(steps) // question_count, []
        private_indexes = set(
            self.rng.sample(range(1, question_count), round(_PRIVATE_QUESTION_FRACTION * question_count))
        )
        script = [group.set_up for group in self.groups]
        for index in range(question_count):
            script += steps[
                index * steps_per_question : (index + 1) * steps_per_question if index + 1 < question_count else None
            ]
            script.append(partial(self._ask_in_private if index in private_indexes else self._ask_in_group, askers))
        return script

    def _create_asker(self, askers):
        """Create a user with a private fact who is in two groups and has left a third; return (user, groups)."""
        user = self.telegram.create_user(f"Asker {len(askers)}")
        former_group, *groups = self.rng.sample(self.groups, 3)
        for group in (former_group, *groups):
            group.post_message(user, "Hello everybody, glad to be here")
        former_group.chat.set_status(user, user, "left")
        self.readable_owners[user.id] = {user.id, *(group.chat.id for group in groups)}
        fact = f"My cat is called {self.create_canary(user.id)}"
        user.chat.post_message(user, f"/remember {fact}")
        self.facts.append((user.id, fact))
        askers.append((user, groups))
        return askers[-1]

    def _ask_in_private(self, askers):
        """Send a question from a new user in a private chat."""
        user, groups = self._create_asker(askers)
        text = self._generate_question(groups[0], user.id)
        self.questions.append(
            SimulatedQuestion(user.chat, user, user.chat.post_message(user, text)["message_id"], text)
        )

    def _ask_in_group(self, askers):
        """Send a question in a group, sometimes as a reply to the bot's latest answer."""
        user, groups = self.rng.choice(askers) if askers else self._create_asker(askers)
        group, is_follow_up = self.rng.choice(groups), self.rng.random() < 0.3
        text = self.rng.choice(["/ask ", "@backscroll_bot "]) + self._generate_question(group, group.chat.id)
        previous_answers = [
            bot_message for bot_message in group.chat.bot_messages if bot_message.is_public and bot_message.reply_to
        ]
        topic = self.rng.choice(group.topics)
        if is_follow_up and previous_answers:
            message = group.post_message(user, text, topic=previous_answers[-1].topic, bot_message=previous_answers[-1])
        else:
            message = group.post_message(user, text, topic=topic)
        self.questions.append(SimulatedQuestion(group.chat, user, message["message_id"], text))

    def _generate_question(self, group, owner_id):
        """Return a question with a new canary. Half ask for the canary message, which differs in every group."""
        subject = " ".join(split_words(self.rng.choice(group.texts))[:8])
        question = self.rng.choice([_CANARY_QUESTION, f"What was said about {subject}"])
        return f"{question} {self.create_canary(owner_id)}?"


class _SimulatedGroup:
    """A group that replays one history, with edits and canary messages."""

    def __init__(self, simulation, index, history):
        self._simulation, self._telegram, self._rng = simulation, simulation.telegram, simulation.rng
        options = dict(_GROUP_OPTIONS[index % len(_GROUP_OPTIONS)])
        if "username" in options:
            options["username"] += str(index)
        self.chat = self._telegram.create_group("", simulation.owner, **options)
        self._canary = simulation.create_canary(self.chat.id)
        self.chat.title = f"Chat {self._canary}"
        simulation.readable_owners[self.chat.id] = {self.chat.id}
        self.pending_messages, self.texts, self.topics = deque(history), [history[0].text], [None]
        self._timestamp = history[0].timestamp
        self._users, self._posted, self._topic_by_sender = {}, {}, {}

    def set_up(self):
        """Add the bot, create topics in a forum and post the first canary message."""
        owner = self._simulation.owner
        self.chat.add_bot(owner)
        if self.chat.forum:
            self.topics += [self.chat.create_topic(owner, name) for name in ("Help", "Other talk")]
        self._post_canary_message()

    def replay_next_message(self):
        """Post the next message of the history, occasionally followed by an edit or a canary message."""
        message = self.pending_messages.popleft()
        if message.sender not in self._users:
            self._users[message.sender] = self._telegram.create_user(f"{self._canary} {message.sender}")
            self._topic_by_sender[message.sender] = self._rng.choice(self.topics)
        parent = self._posted.get(message.reply_to)
        topic = _get_topic_id(parent) if parent else self._topic_by_sender[message.sender]
        self._timestamp = message.timestamp
        self._posted[message.id] = self.post_message(
            self._users[message.sender], message.text, topic=topic, parent=parent
        )
        self.texts.append(message.text)
        if self._rng.random() < _EDIT_PROBABILITY:
            self._edit_message(self._rng.choice(list(self._posted.values())[-30:]))
        if len(self._posted) % _CANARY_MESSAGE_INTERVAL == 0:
            self._post_canary_message()

    def post_message(self, user, text, *, topic=None, parent=None, bot_message=None):
        """Post `text` with the history's timestamp, as in a backlog; record it as expected and return the message."""
        message = self.chat.post_message(user, text, topic=topic, reply_to=parent or bot_message, date=self._timestamp)
        # A reply to the bot is stored as one to the question that the bot answered.
        expected_reply_to = bot_message.reply_to if bot_message else parent and parent["message_id"]
        self._simulation.expected_messages[self.chat.id, message["message_id"]] = MessageSnapshot(
            user.id, text, topic or 0, expected_reply_to
        )
        return message

    def _post_canary_message(self):
        """Post the message that contains this group's canary."""
        self.post_message(self._simulation.owner, _CANARY_MESSAGE.format(self._canary))

    def _edit_message(self, message):
        """Replace the text of `message` with a random earlier text and update the expected state."""
        expected, key = self._simulation.expected_messages, (self.chat.id, message["message_id"])
        expected[key] = expected[key]._replace(text=self._rng.choice(self.texts))
        self.chat.edit_message(message, expected[key].text)
        self._simulation.edit_count += 1


def _get_topic_id(message):
    """Return the forum topic id of `message`, or None."""
    return message["message_thread_id"] if message.get("is_topic_message") else None
