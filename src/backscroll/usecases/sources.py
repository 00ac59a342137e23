"""Validates sources before a user or a model sees them."""

import asyncio
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

from backscroll.core.models.answers import Source
from backscroll.core.models.message_state import MessageState
from backscroll.core.models.records import ChatKind, MessageId
from backscroll.core.text.spoilers import NO_SPOILERS
from backscroll.storage.chats.groups import Group
from backscroll.usecases.context import ReadScope, SourceLookup, UseCaseContext


@dataclass(slots=True)
class SourceValidator:
    """Validates the sources of one request: drops deleted or excluded ones, and resolves author names."""

    context: UseCaseContext
    scope: ReadScope
    found_deleted: bool = False

    async def __call__(self, sources: Sequence[Source]) -> list[Source]:
        """Return the valid `sources` in order. One whose deletion check failed is returned without its text."""
        validated: dict[Source, Source | None] = {}
        for results in await asyncio.gather(*(self._validate_in_group(group, sources) for group in self.scope.groups)):
            validated |= results
        return [valid_source for source in sources if (valid_source := validated.get(source))]

    async def _validate_in_group(self, group: Group, sources: Sequence[Source]) -> dict[Source, Source | None]:
        """Map each of `sources` that is from `group` to its validated form, or to None if it is invalid."""
        group_sources = [source for source in sources if source.chat.key == group.chat.key]
        parents = [source.parent for source in group_sources if source.parent]
        readable = [source for source in group_sources + parents if self._is_readable(group, source)]
        validated = {source: source for source in readable}
        if readable and (lookup := _get_lookup(self.context, group)):
            validated = await self._verify_with_telegram(lookup, group, readable)

        def attach_parent(source: Source | None) -> Source | None:
            parent = validated.get(source.parent) if source and source.parent else None
            return source and replace(source, parent=parent if parent and not parent.is_unverified else None)

        return {source: attach_parent(validated.get(source)) for source in group_sources}

    def _is_readable(self, group: Group, source: Source) -> bool:
        """Return whether the audience and the group's rules allow `source`, which an import may have just stored."""
        return not source.message_ids or (
            group.should_store_message(source.topic, source.sent_at)
            and self.scope.audience.can_read_message(group.chat.key, source.sent_at)
        )

    async def _verify_with_telegram(
        self, lookup: SourceLookup, group: Group, sources: Sequence[Source]
    ) -> dict[Source, Source]:
        """Map each of `sources` that is not deleted to a copy with its author's Telegram name."""
        states, names = await asyncio.gather(
            lookup.check_messages(group, {id for source in sources for id in source.message_ids}),
            lookup.get_user_names(group.chat, {id for source in sources if (id := source.author_id or 0) > 0}),
        )
        self.found_deleted |= any(state.is_deleted for state in states.values())
        return {
            source: _withhold_if_unverified(self._resolve_author(source, names), states)
            for source in sources
            if not any(states[id].is_deleted for id in source.message_ids)
        }

    def _resolve_author(self, source: Source, names: Mapping[int, str]) -> Source:
        """Return `source` with its author's name from `names`, if the author is a user and not a chat."""
        author_id = source.author_id or 0
        return replace(source, author=names.get(author_id) or self.scope.fallback_author) if author_id > 0 else source


async def find_unquotable_messages(context: UseCaseContext, group: Group, ids: Collection[MessageId]) -> set[MessageId]:
    """Return those of `ids` that are deleted, or whose deletion check failed."""
    lookup = _get_lookup(context, group)
    states = await lookup.check_messages(group, ids) if lookup else {}
    return {id for id, state in states.items() if not state.allows_quoting}


def _get_lookup(context: UseCaseContext, group: Group) -> SourceLookup | None:
    """Return the Telegram lookup, or None without the bot and for a personal chat, which the bot is never in."""
    return None if group.chat.kind == ChatKind.PERSONAL else context.source_lookup


def _withhold_if_unverified(source: Source, states: Mapping[MessageId, MessageState]) -> Source:
    """Return `source`, without its text and parent if the deletion check of any of its messages failed."""
    if all(states[id].allows_quoting for id in source.message_ids):
        return source
    return replace(source, text="", spoilers=NO_SPOILERS, label=None, parent=None, is_unverified=True)
