"""The outcome of a fault run, as plain data for the checks."""

import json
from dataclasses import dataclass

from backscroll.core.models.records import get_message_number
from tests.faults.simulation import MessageSnapshot

DERIVED_DATA_QUERIES = {
    "passages": "SELECT chat, id, md5(CAST(to_jsonb(p) - 'terms' - 'weights' AS text)) FROM passages p",
    "terms": "SELECT chat, id, md5(CAST(terms AS text)), md5(CAST(weights AS text)) FROM passages",
    "term_counts": "SELECT * FROM term_counts",
    "placements": "SELECT * FROM placements",
    "links": "SELECT * FROM links",
    "vectors": "SELECT chat, passage, md5(CAST(embedding AS text)) FROM vectors",
}


@dataclass(frozen=True)
class Snapshot:
    canaries: set
    """Those in any table."""
    opt_outs: set
    chats: set


@dataclass(frozen=True)
class FaultRunResult:
    """The expected and the observed state after a fault run."""

    expected_messages: dict
    """The final version of each message, by (chat id, message id)."""
    stored_messages: list
    expected_facts: list
    stored_facts: list
    inbox_entries: list
    replies: dict
    """The reply texts, by question."""
    canary_owners: dict
    readable_owners: dict
    link_prefixes: dict
    telegram_calls: list
    """The chat id and the parameters of each Telegram call with text, including drafts and failed calls."""
    prompts: list
    """The question, if any, and the full text of each model request."""
    secrets: list
    log: str
    unexpected_exits: list
    unembedded_passages: list
    derived_rows: dict
    rebuilt_rows: dict
    counts: dict
    restrictions: list
    outputs: dict
    """For each destination, the text of every request, in order."""
    spoilers: list
    posted_texts: list
    """The bot's messages as they read in the end."""
    expected_notes: list
    stored_notes: list
    scenario_failures: list
    database: Snapshot
    backup: Snapshot
    restored: Snapshot
    """After restoring the backup over a copy of the final database."""
    owner_ids: list
    expected_owner_id: int


def fetch_stored_messages(run_sql):
    """Return ((chat id, message id), snapshot) for each visible stored message."""
    query = """
        SELECT telegram_id, id, sender_id, text, topic, reply_to FROM messages JOIN chats ON chat = key WHERE hidden = 0
    """
    return [
        ((chat, get_message_number(id)), MessageSnapshot(sender, text, topic, parent and get_message_number(parent)))
        for chat, id, sender, text, topic, parent in run_sql(query)
    ]


def take_snapshot(sql):
    tables = sql("SELECT tablename FROM pg_tables WHERE schemaname = 'public' AND tablename NOT LIKE 'vector%'")
    query = r"SELECT DISTINCT (regexp_matches(CAST(t AS text), 'canary\d+x', 'g'))[1] FROM {} t"
    return Snapshot(
        canaries={canary for (table,) in tables for (canary,) in sql(query.format(table))},
        opt_outs=set(sql("SELECT chat, sender_id FROM sender_tombstones")),
        chats={key for (key,) in sql("SELECT key FROM chats")},
    )


def fetch_derived_rows(run_sql):
    """Return the set of rows of each query in DERIVED_DATA_QUERIES, by name."""
    return {name: set(run_sql(query)) for name, query in DERIVED_DATA_QUERIES.items()}


def extract_prompts(requests):
    """Yield (question, text) for each model request; each embedding input is a text with an empty question."""
    for request in requests:
        if "input" in request.body:
            yield from (("", text) for text in request.body["input"])
        else:
            question = request.body.get("query") or request.data.get("question", "")
            yield question, json.dumps(request.body, ensure_ascii=False)


def build_link_prefixes(chats):
    """Return {message link prefix: chat id} for the supergroups in `chats`."""
    return {chat.get_link({"message_id": ""}): chat.id for chat in chats if chat.kind == "supergroup"}
