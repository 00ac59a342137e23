"""`import --prune` erases only what the export proves deleted."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from backscroll.maintenance.privacy.prune_plan import plan_prune
from backscroll.storage.chats.imports import ThreadPosition
from tests.chat_builders import make_export, make_export_record, write_export
from tests.cli.test_import_and_docs import openai, run_cli

__all__ = ["openai", "run_cli"]


def make_topic_record(id, title):
    """Return the export record that creates a forum topic."""
    return {"id": id, "type": "service", "action": "topic_created", "title": title}


def make_reply_record(id, target, text="a reply", **fields):
    """Return an export record that replies to message id `target`."""
    return make_export_record(id, "Eva", text, reply_to_message_id=target, **fields)


FORUM = {
    entry["id"]: entry
    for entry in [
        make_topic_record(10, "Bees"),
        make_topic_record(11, "Hens"),
        make_reply_record(12, 10, "Smoke the hive first"),
        make_reply_record(13, 11, "Shut the coop at dusk"),
        make_export_record(14, "Ana", "Welcome, all"),
        make_reply_record(15, 10, "Buy cheap honey " + "now " * 40),
        make_reply_record(17, 16, "In Bees, to a message that was never stored"),
        make_reply_record(18, 13, "In Bees, quoting a message of Hens"),
        make_reply_record(19, 5, "In Bees, quoting another chat", reply_to_peer_id="channel9"),
        make_reply_record(20, 12, "In Hens, quoting a message of Bees"),
        make_reply_record(21, 11, "Collect the eggs daily"),
        make_export_record(22, "Ben", "The meeting is on Friday"),
        make_reply_record(23, 10, "Check for mites"),
    ]
}


@pytest.fixture
def run_prune(run_cli, tmp_path):
    """Return a function that imports `stored_ids`, prunes to `exported_ids` and returns (output, message count)."""

    def import_and_prune(stored_ids, exported_ids, stdin_text="y\ny\n"):
        for name, ids in (("stored.json", stored_ids), ("later.json", exported_ids)):
            write_export(tmp_path / name, make_export([FORUM[id] for id in ids], "Farm", id=2))
        run_cli("import", "stored.json", "--yes", "--no-wait")
        output = run_cli("import", "later.json", "--prune", "--no-wait", input=stdin_text)
        return output, next(
            chat["messages"] for chat in json.loads(run_cli("chats", "--json")) if chat["title"] == "Farm"
        )

    return import_and_prune


def test_replies_that_leave_a_topic_do_not_make_its_export_a_whole_one(run_prune):
    output, message_count = run_prune(FORUM, [10, 12, 17, 18, 19, 23])
    assert "Deleted from Bees: 1 message\n" in output
    assert "Keeping 5 messages" in output
    assert message_count == 10


def test_a_reply_to_another_chat_is_no_proof_of_a_whole_export():
    stored = [ThreadPosition(id, topic, None, False) for id, topic in [(12, 10), (13, 11), (19, 0)]]
    assert plan_prune(stored, [10, 11], {10, 12, 19}).ids == []


@pytest.mark.parametrize("exported_ids", [[12, 15, 17, 23], [14, 22]])
def test_a_forum_whose_topics_began_before_the_first_import_keeps_its_other_topics(run_prune, exported_ids):
    output, message_count = run_prune([12, 13, 14, 15, 17, 21, 22, 23], exported_ids)
    assert ("nothing to prune" in output, message_count) == (True, 8)


def test_a_whole_export_shows_each_topic_with_samples_before_it_asks(run_prune):
    output, message_count = run_prune(FORUM, [id for id in FORUM if id not in (13, 15, 21, 22)], stdin_text="y\nn\n")
    preview = output.partition("Erase 4 messages")[0]
    assert "Deleted from Hens: 2 messages\n  2026-03-02 Eva: Shut the coop at dusk\n" in preview
    assert "Deleted from General: 1 message\n  2026-03-02 Ben: The meeting is on Friday\n" in preview
    assert "Deleted from Bees: 1 message\n" in preview and " no…\n" in preview
    assert message_count == 11


@given(st.data())
def test_no_export_of_one_topic_prunes_a_message_of_another(data):
    true_topics, stored = {}, {}
    for id in range(10, 30):
        true_topics[id] = topic = data.draw(st.sampled_from([0, 1, 2]))
        target = data.draw(st.none() | st.integers(5, id - 1))
        is_live = data.draw(st.booleans())
        inferred_topic = stored[target].topic if target in stored else 0
        stored[id] = ThreadPosition(id, topic if is_live or not target else inferred_topic, target, is_live)
    exported_topic = data.draw(st.sampled_from([0, 1, 2]))
    numbers = {id for id in stored if true_topics[id] == exported_topic and data.draw(st.booleans())}
    if numbers:
        plan = plan_prune([stored[id] for id in stored if id <= max(numbers)], [1, 2], numbers)
        assert {true_topics[id] for id in plan.ids} <= {exported_topic}
