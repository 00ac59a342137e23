"""The invariants of a fault run. Each check yields a description of every violation."""

import json
import re
from collections import Counter

from tests.fakes.telegram_text import get_entity_text
from tests.faults.outputs import TELEGRAM
from tests.faults.simulation import RETRY_NOTICE

_CANARY = re.compile(r"canary\d+x")
_LINK_PREFIX = re.compile(r"https://t\.me/(?:c/)?\w+/")
_ERROR_REPLY_TEXTS = ("went wrong on my side", "can't see you in any group", "limit of", RETRY_NOTICE)
_LEAK_PREFIX_LENGTH = 30


def check_stored_exactly_once(result):
    """Yield each missing or unexpected message or fact, and each entry left in the inbox."""
    yield from _diff_multisets("message", result.expected_messages.items(), result.stored_messages)
    yield from _diff_multisets("fact", result.expected_facts, result.stored_facts)
    yield from (f"left in the inbox: {entry}" for entry in result.inbox_entries)


def check_questions_answered(result):
    """Yield each question that got no reply, or only error replies."""
    for question, replies in result.replies.items():
        if not filter_answers(replies):
            yield f"{question!r} got {replies}"


def check_telegram_audience_isolation(result):
    """Yield each Telegram call with a canary or a link that its chat may not see."""
    for chat, text in result.telegram_calls:
        linked_chats = {result.link_prefixes.get(prefix, chat) for prefix in _LINK_PREFIX.findall(text)}
        if leaked_owners := (_find_canary_owners(result, text) | linked_chats) - result.readable_owners[chat] - {chat}:
            yield f"chat {chat} was sent data of {leaked_owners}"


def check_prompt_audience_isolation(result):
    """Yield each model request with a canary that the question's audience may not see.

    A request without a question, such as a passage to embed, may contain the canaries of any one owner.
    """
    for question, text in result.prompts:
        owners, question_canaries = _find_canary_owners(result, text), _CANARY.findall(question)
        allowed = (
            result.readable_owners[result.canary_owners[question_canaries[-1]]]
            if question_canaries
            else set(sorted(owners)[:1])
        )
        if leaked_owners := owners - allowed:
            yield f"a request for {question!r} contains data of {leaked_owners}"


def check_log_privacy(result):
    """Yield each secret, canary or message prefix that occurs in the logs."""
    yield from (f"the log contains the secret {secret}" for secret in result.secrets if secret in result.log)
    yield from (f"the log contains {canary}" for canary in set(_CANARY.findall(result.log)))
    for prefix in {message.text[:_LEAK_PREFIX_LENGTH] for message in result.expected_messages.values()}:
        if len(prefix) == _LEAK_PREFIX_LENGTH and (prefix in result.log or json.dumps(prefix)[1:-1] in result.log):
            yield f"the log contains {prefix!r}"


def check_no_crashes(result):
    """Yield each unexpected process exit and each logged traceback."""
    yield from result.unexpected_exits
    yield from (line for line in result.log.splitlines() if "Traceback" in line)


def check_passages_embedded(result):
    """Yield each passage that has no vector."""
    yield from (f"no vector for {passage}" for passage in result.unembedded_passages)


def check_index_matches_rebuild(result):
    """Yield each derived row that differs from a clean reindex, and each table that the reindex left empty."""
    for table, rebuilt_rows in result.rebuilt_rows.items():
        yield from _diff_multisets(f"row of {table}", rebuilt_rows, result.derived_rows[table])
        if not rebuilt_rows:
            yield f"the rebuild produced no {table}"


def check_notes_stored_verbatim(evidence):
    yield from _diff_multisets("note", evidence.expected_notes, evidence.stored_notes)


def check_restricted_text_not_sent(evidence):
    """Deleted and erased text from that time on; credentials and scams at any time."""
    for restriction in evidence.restrictions:
        for destination, start_index in restriction.start_indexes.items():
            if any(restriction.text in text for text in evidence.outputs[destination][start_index:]):
                yield f"{restriction.kind} text {restriction.text!r} was sent to the {destination}"


def check_spoilers_hidden(evidence):
    for parameters in map(json.loads, evidence.outputs[TELEGRAM]):
        text, entities = parameters["text"], parameters.get("entities", [])
        hidden = " ".join(get_entity_text(text, entity) for entity in entities if entity["type"] == "spoiler")
        yield from (
            f"{spoiler} is in the clear" for spoiler in evidence.spoilers if text.count(spoiler) > hidden.count(spoiler)
        )


def check_erased_text_absent(evidence):
    for text in get_erased_texts(evidence):
        if text in evidence.database.canaries:
            yield f"the database holds the erased {text}"
        if any(text in posted for posted in evidence.posted_texts):
            yield f"a message of the bot still quotes the erased {text}"


def check_restore_preserves_erasures(evidence):
    erased, backup, restored = get_erased_texts(evidence), evidence.backup, evidence.restored
    yield from (f"the restore brought back {text}" for text in erased & restored.canaries)
    yield from (
        f"the restore lost {text}" for text in (backup.canaries & evidence.database.canaries) - restored.canaries
    )
    for chat, person in evidence.database.opt_outs - restored.opt_outs:
        if chat in backup.chats:
            yield f"the restore undid the opt-out of {person} in chat {chat}"


def check_bot_ownership(evidence):
    yield from _diff_multisets("owner", [evidence.expected_owner_id], evidence.owner_ids)


def check_fault_coverage(result):
    """Yield each fault that was never injected and each unused canary path, which would make other checks vacuous."""
    yield from (f"never injected: {name}" for name, count in result.counts.items() if ": " in name and not count)
    if not any(_find_canary_owners(result, text) - {chat} for chat, text in result.telegram_calls):
        yield "no private answer contained a group's canary"
    if not any(fact in text for _, fact in result.expected_facts for _, text in result.prompts):
        yield "no prompt contained a user's fact"
    if not get_erased_texts(result) & result.backup.canaries:
        yield "the backup held no text that was erased later"
    yield from result.scenario_failures


CHECKS = (
    check_stored_exactly_once,
    check_questions_answered,
    check_telegram_audience_isolation,
    check_prompt_audience_isolation,
    check_log_privacy,
    check_no_crashes,
    check_passages_embedded,
    check_index_matches_rebuild,
    check_notes_stored_verbatim,
    check_restricted_text_not_sent,
    check_spoilers_hidden,
    check_erased_text_absent,
    check_restore_preserves_erasures,
    check_bot_ownership,
    check_fault_coverage,
)


def filter_answers(replies):
    """Return the `replies` that are not error messages."""
    return [reply for reply in replies if not any(error_text in reply for error_text in _ERROR_REPLY_TEXTS)]


def get_erased_texts(evidence):
    return {restriction.text for restriction in evidence.restrictions if restriction.kind == "erased"}


def _find_canary_owners(result, text):
    """Return the owner ids of the canaries in `text`."""
    return {result.canary_owners[canary] for canary in _CANARY.findall(text)}


def _diff_multisets(label, expected, actual):
    """Yield a description of each item that is missing from `actual` or is not in `expected`."""
    expected, actual = Counter(expected), Counter(actual)
    yield from (f"missing {label}: {item}" for item in expected - actual)
    yield from (f"unexpected {label}: {item}" for item in actual - expected)
