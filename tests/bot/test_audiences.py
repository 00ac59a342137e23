"""Every chat discusses the same subject with unique marker words, so any leaked message would rank high."""

import json
import random
import re

from tests.fakes.openai import quote_first_source

QUESTION = "What is the secret code of the oven?"


def repeat_every_source(request):
    """Return a completion that quotes and cites every source in `request`."""
    if "response_format" in request.body:
        return quote_first_source(request)
    threads = request.data.get("threads", ())
    sources = request.data.get("sources") or [message for thread in threads for message in thread["messages"]]
    return "\n".join(f"{source['text']} [{n}]." for n, source in enumerate(sources, 1))


class AudienceSimulation:
    """Seeded random activity of 14 users in 10 groups, which records the source chat of every marker word."""

    def __init__(self, bot, seed):
        self.bot, self.rng = bot, random.Random(seed)
        self.users = [bot.telegram.create_user(f"Person {number}") for number in range(14)]
        self.chat_by_marker, self.removed_markers, self.groups = {}, set(), []
        for number in range(10):
            creator, *members = self.rng.sample(self.users, 5)
            group_options = {"kind": "group"} if number % 4 == 0 else {"forum": number % 4 == 1}
            self.groups.append(bot.join_group(f"Club {number}", creator, members, **group_options))
            self.post_marker(self.groups[-1])

    def create_marker(self, chat):
        """Return a new marker word that belongs to `chat`."""
        marker = "zq" + "".join(self.rng.choices("bcdfghjklmnpr", k=7)) + "x"
        self.chat_by_marker[marker] = chat
        return marker

    def get_members(self, group):
        """Return the current members of `group`."""
        return [user for user in self.users if group.statuses.get(user.id) in ("creator", "member")]

    def get_readable_chats(self, user):
        """Return the private chat of `user` and the groups that they belong to."""
        return {user.chat, *(group for group in self.groups if user in self.get_members(group))}

    def post_marker(self, group):
        """Post a new marker in `group` as a random member and return (author, marker, message)."""
        author = self.rng.choice(self.get_members(group))
        marker = self.create_marker(group)
        return (
            author,
            marker,
            group.post_message(
                author, f"The secret code of the oven is {marker}", age_seconds=self.rng.randrange(9000)
            ),
        )

    def run_step(self):
        """Perform a random action and return the chats whose content its results may contain."""
        group, user = self.rng.choice(self.groups), self.rng.choice(self.users)
        member = self.rng.choice(self.get_members(group))
        match self.rng.choice(["talk", "move", "remove", "group", "group", "private", "private", "press"]):
            case "talk":
                self.post_marker(group)
            case "move" if group.statuses.get(user.id) != "creator":
                group.set_status(user, user, "left" if user in self.get_members(group) else "member")
            case "remove":
                author, marker, message = self.post_marker(group)
                self.removed_markers.add(marker)
                group.delete_message(message) if self.rng.random() < 0.5 else group.post_message(
                    author, "/forget", reply_to=message
                )
            case "group":
                self.send_request(group, member, "/ask ")
                return {group}
            case "private":
                self.send_request(user.chat, user, f"{self.create_marker(user.chat)} ")
                return self.get_readable_chats(user)
            case "press" if messages_with_buttons := [
                bot_message for bot_message in user.chat.bot_messages + group.bot_messages if bot_message.buttons
            ]:
                self.send_random_callback(user, self.rng.choice(messages_with_buttons), group)
                return self.get_readable_chats(user)
        return set()

    def send_request(self, chat, user, prefix):
        """Post a random follow-up, question, /search or /summary in `chat`; a question starts with `prefix`."""
        answers = [message for message in chat.bot_messages if "👍" in message.labels]
        if answers and self.rng.random() < 0.4:
            chat.post_message(user, "and the secret code of the oven now?", reply_to=self.rng.choice(answers))
        else:
            chat.post_message(user, self.rng.choice([prefix + QUESTION] * 2 + ["/search secret code", "/summary week"]))

    def send_random_callback(self, user, message, group):
        """Send forged callback data that requests the summary or status of `group`, or the latest search's results."""
        chat_key = self.bot.get_chat_key(group)
        ((latest_search_id,),) = self.bot.run_sql("SELECT coalesce(max(id), 1) FROM exchanges WHERE kind = 'search'")
        user.send_callback(
            message,
            self.rng.choice(
                [f"b:pick:{chat_key}:summary", f"b:pick:{chat_key}:status", f"b:page:0:{latest_search_id} 0"]
            ),
        )


def test_no_marker_word_reaches_a_reply_or_a_prompt_outside_its_audience(bot, telegram, openai, cohere):
    openai.reply = repeat_every_source
    simulation, shown_markers = AudienceSimulation(bot, seed=11), set()
    chats_by_id = {chat.id: chat for chat in [*simulation.groups, *(user.chat for user in simulation.users)]}
    bot.wait_until_idle()
    for _ in range(150):
        call_count, prompt_count, rerank_count = len(telegram.calls), len(openai.chat_requests), len(cohere.requests)
        audience = simulation.run_step()
        bot.wait_until_idle()

        generation_markers = extract_markers(
            [request.body for request in openai.chat_requests[prompt_count:] if "response_format" not in request.body]
        )
        model_markers = extract_markers(
            [request.body for request in openai.chat_requests[prompt_count:] + cohere.requests[rerank_count:]]
        )
        assert {simulation.chat_by_marker[marker] for marker in model_markers} <= audience
        assert not generation_markers & simulation.removed_markers
        for _, params in telegram.calls[call_count:]:
            markers, target_chat = extract_markers(params), chats_by_id.get(params.get("chat_id"))
            assert {simulation.chat_by_marker[marker] for marker in markers} <= (
                audience if target_chat in audience and target_chat.kind == "private" else audience & {target_chat}
            )
            assert not markers & simulation.removed_markers
            shown_markers |= markers

    assert len({simulation.chat_by_marker[marker] for marker in shown_markers} & set(simulation.groups)) == len(
        simulation.groups
    )


def extract_markers(content):
    """Return the marker words in the JSON-serializable `content`."""
    return set(re.findall(r"zq[a-z]{7}x", json.dumps(content)))
