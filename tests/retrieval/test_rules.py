"""Precedence rules between messages, notes and documents."""

from dataclasses import replace
from datetime import timedelta

from backscroll.core.models.records import Origin
from backscroll.retrieval.ranking.rules import apply_precedence_rules, merge_related_notes
from backscroll.retrieval.sources import MIN_RELATIVE_CONFIDENCE
from tests.answering.sources import make_question, make_source


def make_ranked_source(text, confidence, origin=Origin.CHAT, day=0):
    """Return a Source with `confidence` and `origin`, sent `day` days after the default date."""
    base = make_source(text)
    return replace(base, confidence=confidence, origin=origin, sent_at=base.sent_at + timedelta(days=day))


def get_ordered_texts(ranked, *, prefers_documents=False):
    """Return the texts of `ranked` after the precedence rules are applied."""
    return [
        source.text
        for source in apply_precedence_rules(ranked, make_question("Which?"), prefers_documents=prefers_documents)
    ]


def test_confident_note_outranks_older_messages_but_not_newer_ones():
    notes = [
        make_ranked_source("note", 0.6, Origin.NOTE, day=1),
        make_ranked_source("unrelated note", 0.01, Origin.NOTE, day=1),
    ]
    ranked = [make_ranked_source("newer", 0.9, day=2), make_ranked_source("older", 0.9), *notes]
    assert get_ordered_texts(ranked) == ["newer", "note", "older", "unrelated note"]


def test_documents_rank_first_only_when_requested():
    ranked = [
        make_ranked_source("message", 0.9),
        make_ranked_source("manual", 0.6, Origin.DOCUMENT),
        make_ranked_source("other", 0.01, Origin.DOCUMENT),
    ]
    assert get_ordered_texts(ranked) == ["message", "manual", "other"]
    assert get_ordered_texts(ranked, prefers_documents=True) == ["manual", "message", "other"]


def test_related_notes_are_quotable_only_with_a_confident_note():
    first, second = make_ranked_source("first", 0, Origin.NOTE), make_ranked_source("second", 0, Origin.NOTE)
    for best, confidence in (
        (make_ranked_source("message", 0.8), 0),
        (replace(first, confidence=1), MIN_RELATIVE_CONFIDENCE),
    ):
        ranked = merge_related_notes([make_ranked_source("weak", 0.1), best], [first, second])
        assert (ranked[0], ranked[-2], ranked[-1].text) == (best, replace(second, confidence=confidence), "weak")
