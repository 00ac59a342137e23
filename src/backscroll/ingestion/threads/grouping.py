"""Groups passages into threads."""

from collections.abc import Iterable
from typing import Protocol

from backscroll.core.models.records import PassageId

MAX_THREAD_PASSAGES = 40
"""Conversations drift off subject, and in a busy chat a reply chain can last for days."""


class ThreadNode(Protocol):
    """A passage with an id and an optional parent id."""

    @property
    def id(self) -> PassageId: ...

    @property
    def parent(self) -> PassageId | None: ...


def group_into_threads[Node: ThreadNode](passages: Iterable[Node]) -> list[list[Node]]:
    """Return the chronologically ordered `passages` grouped into threads.

    A passage starts a new thread if its parent is absent or the parent's thread is full.
    """
    threads: list[list[Node]] = []
    thread_by_passage: dict[PassageId | None, list[Node]] = {}
    for passage in passages:
        thread = thread_by_passage.get(passage.parent)
        if thread is None or len(thread) >= MAX_THREAD_PASSAGES:
            threads.append(thread := [])
        thread.append(passage)
        thread_by_passage[passage.id] = thread
    return threads
