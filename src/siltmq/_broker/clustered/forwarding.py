"""Passes changes of the catalog on to its leader, and waits until this node has them too."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any, TypeGuard
from uuid import UUID

from siltmq._broker.catalog.state import Catalog
from siltmq._broker.clustered.controller import STALE, Controller
from siltmq._broker.clustered.office import Office
from siltmq._broker.clustered.placement import TERM_ENDED
from siltmq._broker.topics.topic import Assignments, Change, Draft, Outcome, Topic, unknown_topic
from siltmq._cluster.local_shards import CATALOG_SHARD
from siltmq._cluster.node import ClusterNode
from siltmq._errors import ErrorCode, RefusedError, reason_for_client

_PATIENCE_S = 8.0
_TIMEOUT_S = 60.0
_WAVE_TOPICS = 1000
_STALE_TRIES = 100
_STALE_PAUSE_S = 0.02
# The catalog's leader changed, so the change may have been made. Admin clients try again.
_UNSETTLED = ErrorCode.NOT_LEADER_OR_FOLLOWER, ErrorCode.KAFKA_STORAGE_ERROR


class Forwarder:
    def __init__(
        self, cluster: ClusterNode, catalog: Catalog, office: Office, controller: Controller
    ) -> None:
        self._cluster = cluster
        self._catalog = catalog
        self._office = office
        self._controller = controller

    async def create(
        self, drafts: Sequence[Draft], validate_only: bool, may_exist: bool
    ) -> list[Outcome]:
        plain = [draft._replace(overrides=dict(draft.overrides)) for draft in drafts]
        outcomes = await self._ask_for_each("create topics", plain, validate_only, may_exist)
        if unmade := [n for n, each in enumerate(outcomes) if _has_term_ended(each)]:
            again = [plain[n] for n in unmade]
            later = await self._ask_for_each("create topics", again, validate_only, may_exist)
            for n, each in zip(unmade, later, strict=True):
                outcomes[n] = _not_controller(each) if _has_term_ended(each) else each
        if may_exist:  # for Metadata, in which only this error makes every client ask again
            passing = ErrorCode.NOT_CONTROLLER, ErrorCode.REQUEST_TIMED_OUT
            return [
                RefusedError(ErrorCode.LEADER_NOT_AVAILABLE, str(each))
                if isinstance(each, RefusedError) and each.code in passing
                else each
                for each in outcomes
            ]
        return outcomes

    async def grow(
        self, name: str, count: int, assignments: Assignments, validate_only: bool
    ) -> None:
        for is_last_try in False, True:
            try:
                await self._ask("grow topic", name, count, assignments, validate_only)
                return
            except RefusedError as refusal:
                if not _has_term_ended(refusal):
                    raise
                if is_last_try:
                    raise _not_controller(refusal) from None

    async def configure(self, name: str, change: Change, validate_only: bool) -> None:
        def current() -> Mapping[str, str]:
            if (topic := self._catalog.topics.get(name)) is None:
                raise unknown_topic()
            return topic.overrides

        await self._configure("configure topic", name, current, change, validate_only)

    async def configure_group(self, group_id: str, change: Change, validate_only: bool) -> None:
        def current() -> Mapping[str, str]:
            return self._catalog.group_overrides.get(group_id, {})

        await self._configure("configure group", group_id, current, change, validate_only)

    async def delete(self, targets: Sequence[tuple[str, UUID | None]]) -> list[Outcome]:
        named = [(name, topic_id and topic_id.bytes) for name, topic_id in targets]
        return await self._ask_for_each("delete topics", named)

    async def finish_changes(self) -> None:
        await self._controller.finish_changes()

    async def reserve_producer_ids(self) -> range:
        return range(*await self._call("reserve producer ids"))

    async def _configure(
        self,
        method: str,
        name: str,
        current: Callable[[], Mapping[str, str]],
        change: Change,
        validate_only: bool,
    ) -> None:
        for _ in range(_STALE_TRIES):
            old = dict(current())
            try:
                await self._ask(method, name, old, dict(change(old)), validate_only)
                return
            except RefusedError as refusal:
                if refusal.code != STALE:
                    raise
            await asyncio.sleep(_STALE_PAUSE_S)
        raise RefusedError(ErrorCode.REQUEST_TIMED_OUT, "its settings keep changing")

    async def _ask_for_each(
        self, method: str, items: Sequence[object], *arguments: object
    ) -> list[Outcome]:
        outcomes: list[Outcome] = []
        while wave := items[len(outcomes) : len(outcomes) + _WAVE_TOPICS]:
            try:
                outcomes += await self._ask(method, wave, *arguments)
            except RefusedError as refusal:
                outcomes += [refusal] * (len(items) - len(outcomes))
        return outcomes

    async def _ask(self, method: str, *arguments: object) -> list[Outcome]:
        offset, told = await self._call(method, *arguments)
        with suppress(RefusedError):  # the change is made, whenever it shows here
            await self._office.reach(offset, _PATIENCE_S)
        codec = self._catalog.codec
        return [
            _refusal(code, text) if code else Topic(codec.decode(text, route))
            for code, text, route in told
        ]

    async def _call(self, method: str, *arguments: object) -> Any:
        try:
            return await self._cluster.ask_leader(
                CATALOG_SHARD, method, *arguments, patience_s=_PATIENCE_S, timeout_s=_TIMEOUT_S
            )
        except RefusedError as refusal:
            raise _refusal(refusal.code, str(refusal)) from None


def _refusal(code: int, message: str) -> RefusedError:
    refusal = RefusedError(ErrorCode(code), message)
    if code in _UNSETTLED:
        return _not_controller(refusal)
    return refusal


def _has_term_ended(outcome: Outcome) -> TypeGuard[RefusedError]:
    return isinstance(outcome, RefusedError) and outcome.code == TERM_ENDED


def _not_controller(refusal: RefusedError) -> RefusedError:
    return RefusedError(ErrorCode.NOT_CONTROLLER, reason_for_client(refusal))
