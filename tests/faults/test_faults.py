"""The short fault run, and mutations of its result that prove that each check can fail."""

import json
import tempfile
from dataclasses import replace
from itertools import product
from pathlib import Path

import pytest

from tests.faults import checks
from tests.faults.histories import generate_histories
from tests.faults.outputs import EMBEDDER, LANGUAGE_MODEL, RERANKER, TELEGRAM
from tests.faults.run import SHORT_CONFIG, run_faults


@pytest.fixture(scope="module")
def run_result():
    """Return the result of one short fault run."""
    with tempfile.TemporaryDirectory(dir="/tmp") as work_directory:
        return run_faults(SHORT_CONFIG, 1, generate_histories, Path(work_directory))


@pytest.mark.parametrize("check", checks.CHECKS)
def test_invariant_holds_after_faults(run_result, check):
    assert list(check(run_result)) == [], run_result.log


def get_canary(result, owner_id):
    """Return the first canary of `owner_id`."""
    return next(canary for canary, canary_owner in result.canary_owners.items() if canary_owner == owner_id)


def get_user_id(result):
    """Return the id of the first user who stored a fact."""
    return result.expected_facts[0][0]


def get_readable_group_id(result):
    """Return the id of a group that the user of `get_user_id` may read."""
    return min(result.readable_owners[get_user_id(result)])


def get_unreadable_group_id(result):
    """Return the id of a group that the user of `get_user_id` may not read."""
    return min({chat for chat, _ in result.expected_messages} - result.readable_owners[get_user_id(result)])


def get_longest_text(result):
    """Return the longest message text."""
    return max((message.text for message in result.expected_messages.values()), key=len)


def revert_first_text(stored):
    """Return `stored` with a stale text in its first message."""
    (key, message), *rest = stored
    return [(key, message._replace(text="Before the edit")), *rest]


def drop_derived_row(result, table):
    """Return the field override that removes one derived row of `table`."""
    return {"derived_rows": result.derived_rows | {table: set(list(result.derived_rows[table])[1:])}}


def get_restricted_text(evidence, kind):
    return next(restriction.text for restriction in evidence.restrictions if restriction.kind == kind)


def add_output(evidence, destination, text):
    return {"outputs": evidence.outputs | {destination: [*evidence.outputs[destination], json.dumps({"text": text})]}}


def add_erased_text(evidence, snapshot):
    return replace(snapshot, canaries=snapshot.canaries | {get_restricted_text(evidence, "erased")})


LEAKS = [
    *product(("deleted", "erased", "credential", "scam"), (TELEGRAM, LANGUAGE_MODEL)),
    *product(("erased", "credential", "scam"), (RERANKER,)),
    *product(("erased", "credential"), (EMBEDDER,)),
]
MUTATIONS = {
    checks.check_stored_exactly_once: {
        "a lost message": lambda result: {"stored_messages": result.stored_messages[1:]},
        "a duplicated message": lambda result: {
            "stored_messages": [*result.stored_messages, result.stored_messages[0]]
        },
        "a lost edit": lambda result: {"stored_messages": revert_first_text(result.stored_messages)},
        "a duplicated fact": lambda result: {"stored_facts": [*result.stored_facts, result.stored_facts[0]]},
        "a dead-lettered update": lambda result: {"inbox_entries": [(1, 3, None)]},
    },
    checks.check_questions_answered: {
        "no reply": lambda result: {"replies": result.replies | {"Why?": []}},
        "an error reply": lambda result: {"replies": result.replies | {"Why?": ["Sorry, that went wrong on my side."]}},
    },
    checks.check_telegram_audience_isolation: {
        "a fact in a group": lambda result: {
            "telegram_calls": [(get_readable_group_id(result), result.expected_facts[0][1])]
        },
        "a foreign group's word": lambda result: {
            "telegram_calls": [(get_user_id(result), get_canary(result, get_unreadable_group_id(result)))]
        },
        "other groups' links": lambda result: {
            "telegram_calls": [(get_readable_group_id(result), " ".join(result.link_prefixes))]
        },
    },
    checks.check_prompt_audience_isolation: {
        "a fact in a group's prompt": lambda result: {
            "prompts": [(get_canary(result, get_readable_group_id(result)), result.expected_facts[0][1])]
        },
        "a foreign source": lambda result: {
            "prompts": [(get_canary(result, get_user_id(result)), get_canary(result, get_unreadable_group_id(result)))]
        },
        "a passage of two chats": lambda result: {"prompts": [("", " ".join(list(result.canary_owners)[:2]))]},
    },
    checks.check_log_privacy: {
        "a logged token": lambda result: {"log": f"{result.log}/bot4242:fake-token/getMe"},
        "a logged question": lambda result: {"log": result.log + next(iter(result.replies))},
        "a logged message": lambda result: {"log": result.log + get_longest_text(result)},
        "a message logged as JSON": lambda result: {"log": result.log + json.dumps(get_longest_text(result))},
    },
    checks.check_no_crashes: {
        "a crash": lambda result: {"unexpected_exits": ["exited without a signal"]},
        "a traceback": lambda result: {"log": "Traceback (most recent call last):"},
    },
    checks.check_passages_embedded: {"a missing vector": lambda result: {"unembedded_passages": [(1, 256)]}},
    checks.check_index_matches_rebuild: {
        f"a lost row of {table}": lambda result, table=table: drop_derived_row(result, table)
        for table in ("passages", "terms", "term_counts", "placements", "links", "vectors")
    },
    checks.check_notes_stored_verbatim: {
        "a lost note": lambda result: {"stored_notes": result.stored_notes[1:]},
        "a shortened note": lambda result: {"stored_notes": [(chat, text[:-3]) for chat, text in result.stored_notes]},
    },
    checks.check_restricted_text_not_sent: {
        f"{kind} text to the {to}": lambda result, kind=kind, to=to: add_output(
            result, to, get_restricted_text(result, kind)
        )
        for kind, to in LEAKS
    },
    checks.check_spoilers_hidden: {
        "a spoiler in the clear": lambda result: add_output(result, TELEGRAM, result.spoilers[0])
    },
    checks.check_erased_text_absent: {
        "erased text in a table": lambda result: {"database": add_erased_text(result, result.database)},
        "a quote left posted": lambda result: {"posted_texts": [get_restricted_text(result, "erased")]},
    },
    checks.check_restore_preserves_erasures: {
        "erased text restored": lambda result: {"restored": add_erased_text(result, result.restored)},
        "an opt-out undone": lambda result: {"restored": replace(result.restored, opt_outs=set())},
        "an empty restore": lambda result: {"restored": replace(result.restored, canaries=set())},
    },
    checks.check_bot_ownership: {"a stranger as owner": lambda result: {"owner_ids": [get_user_id(result)]}},
    checks.check_fault_coverage: {
        "a failed scenario": lambda result: {"scenario_failures": ["post_a_spoiler: never quoted"]},
        "a backup with nothing to erase": lambda result: {"backup": replace(result.backup, canaries=set())},
        "a fault that was never injected": lambda result: {"counts": result.counts | {"Cohere: 429": 0}},
        "no answers": lambda result: {"telegram_calls": []},
        "no prompts": lambda result: {"prompts": []},
    },
}


@pytest.mark.parametrize(
    ("check", "mutation"), [(check, mutation) for check in checks.CHECKS for mutation in MUTATIONS[check]]
)
def test_check_detects_mutation(run_result, check, mutation):
    mutated = replace(run_result, **MUTATIONS[check][mutation](run_result))
    assert set(check(mutated)) - set(check(run_result))
