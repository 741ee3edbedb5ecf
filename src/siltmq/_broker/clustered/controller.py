"""Changes the catalog on the node that leads it, for whichever node was asked.

All that it counts on is made anew for each term. What an earlier term began can append nothing.
"""

import random
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any
from uuid import UUID

from siltmq._broker.catalog.group_settings import GroupSettingsEditor
from siltmq._broker.catalog.producer_ids import IdBlocks
from siltmq._broker.catalog.state import Catalog
from siltmq._broker.clustered.dedicated import ClusterDedicated
from siltmq._broker.clustered.leaders import ClusterLeaders
from siltmq._broker.clustered.office import Office
from siltmq._broker.clustered.placement import ClusterPlacement
from siltmq._broker.journal import Term
from siltmq._broker.placement.nodes import Nodes
from siltmq._broker.topics.editing import TopicEditor
from siltmq._broker.topics.growth import Grower
from siltmq._broker.topics.purging import ForgetQueues, Purger
from siltmq._broker.topics.topic import Change, Draft, Outcome, Topic
from siltmq._cluster.node import ClusterNode
from siltmq._config import Settings
from siltmq._errors import ErrorCode, RefusedError

STALE = ErrorCode.FENCED_LEADER_EPOCH
"""The asking node's idea of a topic's or group's settings was out of date."""


@dataclass(frozen=True)
class _Powers:
    term: Term
    editor: TopicEditor
    purger: Purger
    id_blocks: IdBlocks
    group_settings: GroupSettingsEditor


class Controller:
    def __init__(
        self,
        settings: Settings,
        cluster: ClusterNode,
        catalog: Catalog,
        office: Office,
        nodes: Nodes,
        forget_queues: ForgetQueues,
        rng: random.Random,
    ) -> None:
        self._settings = settings
        self._nodes = nodes
        self._forget_queues = forget_queues
        self._rng = rng
        self._cluster = cluster
        self._catalog = catalog
        self._office = office
        self._powers: _Powers | None = None
        self._last_editor: TopicEditor | None = None
        self._tended_revision = 0
        office.on_begin, office.on_end = self._begin, self._end
        cluster.peers.methods |= {
            "create topics": self._create,
            "grow topic": self._grow,
            "configure topic": self._configure,
            "configure group": self._configure_group,
            "delete topics": self._delete,
            "reserve producer ids": self._reserve_ids,
            "catalog offset": self._tell_offset,
        }

    async def purge_all(self) -> None:
        if self._powers:
            await self._powers.purger.purge_all()

    async def tend(self) -> None:
        revision = self._cluster.registry.revision
        if self._powers and revision != self._tended_revision:
            await self._cluster.steward.tend()
            self._tended_revision = revision

    async def finish_changes(self) -> None:
        if self._last_editor:
            await self._last_editor.finish_changes()

    def term(self) -> Term:
        """Raises RefusedError."""
        return self._require().term

    def _begin(self) -> None:
        settings, cluster, catalog = self._settings, self._cluster, self._catalog
        term = Term(self._office.journal)
        placement = ClusterPlacement(cluster, catalog, term, ClusterLeaders(cluster, self._office))
        dedicated = ClusterDedicated(cluster, catalog, term, placement)
        purger = Purger(catalog, term, placement, dedicated, self._forget_queues)
        grower = Grower(settings, catalog, term, placement, dedicated)
        editor = TopicEditor(
            settings, catalog, term, self._nodes, grower, dedicated, purger, self._rng
        )
        group_settings = GroupSettingsEditor(settings, catalog, term)
        self._powers = _Powers(term, editor, purger, IdBlocks(catalog, term), group_settings)
        self._last_editor = editor
        self._tended_revision = 0

    def _end(self) -> None:
        if self._powers:
            self._powers.term.end()
        self._powers = None

    def _require(self) -> _Powers:
        if not (self._powers and self._powers.term.writable):
            message = "no node can change the catalog now"
            raise RefusedError(ErrorCode.NOT_LEADER_OR_FOLLOWER, message)
        return self._powers

    async def _create(self, drafts: Sequence[Any], validate_only: bool, may_exist: bool) -> object:
        editor = self._require().editor
        return self._told(
            await editor.create(list(map(Draft._make, drafts)), validate_only, may_exist)
        )

    async def _grow(self, name: str, count: int, assignments: Any, validate_only: bool) -> object:
        await self._require().editor.grow(name, count, assignments, validate_only)
        return self._told([])

    async def _configure(
        self, name: str, old: Mapping[str, str], new: Mapping[str, str], validate_only: bool
    ) -> object:
        await self._require().editor.configure(name, _replacing(old, new), validate_only)
        return self._told([])

    async def _configure_group(
        self, group_id: str, old: Mapping[str, str], new: Mapping[str, str], validate_only: bool
    ) -> object:
        await self._require().group_settings.configure(
            group_id, _replacing(old, new), validate_only
        )
        return self._told([])

    async def _delete(self, targets: Sequence[tuple[str, bytes | None]]) -> object:
        named = [(name, None if raw is None else UUID(bytes=raw)) for name, raw in targets]
        return self._told(await self._require().editor.delete(named))

    async def _reserve_ids(self) -> tuple[int, int]:
        block = await self._require().id_blocks.reserve()
        return block.start, block.stop

    async def _tell_offset(self) -> int:
        term = self._require().term
        await self._office.journal.confirm()
        return term.next_offset

    def _told(self, outcomes: Sequence[Outcome]) -> tuple[int, list[tuple[int, str, bytes]]]:
        """The catalog's offset after the change, and each error or topic."""
        codec = self._catalog.codec
        return self._office.journal.next_offset, [
            (0, each.name, codec.encode(each.route))
            if isinstance(each, Topic)
            else (each.code, str(each), b"")
            for each in outcomes
        ]


def _replacing(old: Mapping[str, str], new: Mapping[str, str]) -> Change:
    def change(overrides: Mapping[str, str]) -> Mapping[str, str]:
        if overrides != old:
            raise RefusedError(STALE)
        return new

    return change
