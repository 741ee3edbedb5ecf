"""The topics as front ends see them. Changes go to an editor, which may be on another node."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Protocol
from uuid import UUID

from siltmq._broker.access.names import strip
from siltmq._broker.catalog.state import Catalog, pages
from siltmq._broker.topics.topic import (
    TRACES_TOPIC,
    Assignments,
    Change,
    Draft,
    Outcome,
    Topic,
    check_name,
    only,
    unknown_topic,
)
from siltmq._config import Settings, normalize_topic_overrides
from siltmq._errors import ErrorCode, RefusedError
from siltmq._kernels.route import Route

__all__ = ["Draft", "Topic", "Topics"]

_OPEN_TRACE_SETTINGS = ("retention.ms", "retention.bytes", "min.insync.replicas")


class Editor(Protocol):
    async def create(
        self, drafts: Sequence[Draft], validate_only: bool, may_exist: bool
    ) -> list[Outcome]: ...

    async def grow(
        self, name: str, count: int, assignments: Assignments, validate_only: bool
    ) -> None: ...

    async def configure(self, name: str, change: Change, validate_only: bool) -> None: ...

    async def delete(self, targets: Sequence[tuple[str, UUID | None]]) -> list[Outcome]: ...

    async def finish_changes(self) -> None: ...


class Topics:
    editor: Editor

    def __init__(self, settings: Settings, catalog: Catalog) -> None:
        self._settings = settings
        self._catalog = catalog
        self.changes = catalog.changes
        self.ceilings = catalog.ceilings

    def __iter__(self) -> Iterator[Topic]:
        """In name order. Topics may come and go meanwhile."""
        return (Topic(route) for page in pages(self._catalog.routes) for route in page)

    def __len__(self) -> int:
        return len(self._catalog.routes)

    def names_from(self, first_name: str) -> Iterator[str]:
        """In order. Topics may come and go meanwhile."""
        return (route.name for page in pages(self._catalog.routes, first_name) for route in page)

    def get(self, name: str) -> Topic | None:
        route = self._catalog.routes.get(name)
        return None if route is None else Topic(route)

    def route_of(self, name: str) -> Route | None:
        return self._catalog.routes.get(name)

    def get_by_id(self, topic_id: UUID) -> Topic | None:
        route = self._catalog.routes.with_id(topic_id.bytes)
        return None if route is None else Topic(route)

    def locate(self, queue_id: int) -> tuple[Topic, int] | None:
        return self._catalog.locate(queue_id)

    def has_queue(self, queue_id: int) -> bool:
        return self._catalog.routes.locate(queue_id) is not None

    def require(self, name: str, topic_id: bytes | None = None) -> Topic:
        """With an id, a later topic of the same name won't do."""
        route = self._catalog.routes.get(name)
        if route is None or topic_id not in (None, route.id):
            raise unknown_topic()
        return Topic(route)

    async def auto_create(self, name: str, partitions: int | None = None) -> Topic:
        check_name(name)
        return self.get(name) or only(await self.auto_create_many([name], partitions))

    async def auto_create_many(
        self, names: Sequence[str], partitions: int | None = None
    ) -> list[Outcome]:
        """Topics that seemed to be missing, created if the broker's settings allow it."""
        if not self._settings.auto_create_topics_enable:
            return [unknown_topic()] * len(names)
        return await self._create([Draft(name, partitions) for name in names], False, True)

    async def create(
        self,
        name: str,
        partitions: int | None,
        replication_factor: int | None,
        overrides: Mapping[str, str],
        validate_only: bool = False,
    ) -> Topic:
        draft = Draft(name, partitions, replication_factor, overrides)
        return only(await self.create_many([draft], validate_only))

    async def create_many(
        self, drafts: Sequence[Draft], validate_only: bool = False
    ) -> list[Outcome]:
        return await self._create(drafts, validate_only, False)

    async def _create(
        self, drafts: Sequence[Draft], validate_only: bool, may_exist: bool
    ) -> list[Outcome]:
        allowed = [draft for draft in drafts if strip(draft.name) != TRACES_TOPIC]
        outcomes = iter(await self.editor.create(allowed, validate_only, may_exist))
        why = f"only the broker makes {TRACES_TOPIC}"
        own = unknown_topic() if may_exist else RefusedError(ErrorCode.INVALID_TOPIC_EXCEPTION, why)
        return [own if strip(each.name) == TRACES_TOPIC else next(outcomes) for each in drafts]

    async def grow(
        self, name: str, count: int, validate_only: bool = False, assignments: Assignments = ()
    ) -> None:
        await self.editor.grow(name, count, assignments, validate_only)

    async def configure(self, name: str, change: Change, validate_only: bool = False) -> None:
        """`change` turns the topic's overrides into its new ones."""
        if name == TRACES_TOPIC:
            change = partial(_change_of_traces, change)
        try:
            await self.editor.configure(name, change, validate_only)
        except RefusedError as refusal:
            if refusal.code == ErrorCode.UNKNOWN_TOPIC_OR_PARTITION:
                normalize_topic_overrides(change({}))  # Kafka names a bad setting first
            raise

    async def delete(self, name: str, topic_id: UUID | None = None) -> None:
        only(await self.delete_many([(name, topic_id)]))

    async def delete_many(self, targets: Sequence[tuple[str, UUID | None]]) -> list[Outcome]:
        """Each is a name. With an id as well, a later topic of the same name is spared."""
        if not self._settings.delete_topic_enable:
            code = ErrorCode.TOPIC_DELETION_DISABLED
            return [RefusedError(code, "delete.topic.enable is false")] * len(targets)
        return await self.editor.delete(targets)


def _change_of_traces(change: Change, old: Mapping[str, str]) -> Mapping[str, str]:
    fixed = {key: value for key, value in old.items() if key not in _OPEN_TRACE_SETTINGS}
    new = normalize_topic_overrides(change(old))
    if any(key not in _OPEN_TRACE_SETTINGS and fixed.get(key) != new[key] for key in new):
        why = f"of {TRACES_TOPIC}, only {', '.join(_OPEN_TRACE_SETTINGS)} can be changed"
        raise RefusedError(ErrorCode.INVALID_CONFIG, why)
    return new | fixed
