"""Finds a topic's messages on the leaders of its shards, and merges what they find."""

import asyncio
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from siltmq._broker.messages.lookup import (
    TIMEOUT_S,
    Content,
    Lookup,
    Message,
    Page,
    Place,
    Query,
    merge_pages,
)
from siltmq._broker.topics.service import Topics
from siltmq._cluster.membership.records import NOBODY
from siltmq._cluster.node import ClusterNode
from siltmq._errors import DamageError, ErrorCode, RefusedError

# Long enough for a failover.
_LEADER_WAIT_S = 5.0
_RETRY_S = 0.1
_LEADER_GONE = ErrorCode.NOT_LEADER_OR_FOLLOWER, ErrorCode.REQUEST_TIMED_OUT


class ClusterLookup:
    def __init__(self, cluster: ClusterNode, topics: Topics, local: Lookup) -> None:
        self._cluster = cluster
        self._topics = topics
        self._local = local
        cluster.peers.methods["find"] = self._find_here

    async def close(self) -> None:
        await self._local.close()

    async def find(self, topic_name: str, query: Query) -> Page:
        deadline_s = (now_s := asyncio.get_running_loop().time)() + _LEADER_WAIT_S
        while True:
            try:
                return await self._find_on_leaders(topic_name, query)
            except RefusedError as refusal:
                if refusal.code in _LEADER_GONE and now_s() < deadline_s:
                    await asyncio.sleep(_RETRY_S)
                elif refusal.code == ErrorCode.NOT_LEADER_OR_FOLLOWER:
                    why = "a shard of this topic has no leader; try again, or ask for one partition"
                    raise RefusedError(ErrorCode.KAFKA_STORAGE_ERROR, why) from None
                else:
                    raise

    async def _find_on_leaders(self, topic_name: str, query: Query) -> Page:
        by_leader: dict[int, list[int]] = defaultdict(list)
        for shard_id in self._local.shards_to_search(self._topics.require(topic_name), query):
            by_leader[self._cluster.leader_of(shard_id)].append(shard_id)
        if NOBODY in by_leader:  # before the others search in vain
            raise RefusedError(ErrorCode.NOT_LEADER_OR_FOLLOWER)
        asked = (self._ask(node, topic_name, query, ids) for node, ids in by_leader.items())
        pages = await asyncio.gather(*asked, return_exceptions=True)
        for failure in pages:
            if isinstance(failure, BaseException):
                raise failure
        return merge_pages([page for page in pages if isinstance(page, Page)], query.limit)

    async def _ask(self, node: int, topic_name: str, query: Query, shard_ids: list[int]) -> Page:
        arguments = topic_name, vars(query), shard_ids
        try:
            found = await self._cluster.peers.call(
                node, "find", *arguments, timeout_s=TIMEOUT_S + 5
            )
        except RefusedError as refusal:
            if refusal.code == ErrorCode.CORRUPT_MESSAGE:
                raise DamageError(f"on node {node}, {refusal}") from None
            raise
        messages, *rest = found
        return Page(
            [Message(Place(*place), Content(*content)) for place, content in messages], *rest
        )

    async def _find_here(
        self, name: str, fields: dict[str, Any], shard_ids: Sequence[int]
    ) -> object:
        query = Query(**fields)
        query = replace(query, before=query.before and Place(*query.before))
        for shard in map(self._cluster.host.shards.get, shard_ids):
            if not (shard and shard.standing.is_established):
                raise RefusedError(ErrorCode.NOT_LEADER_OR_FOLLOWER)
        page = await self._local.find(name, query, shard_ids)
        return page.messages, page.size_bytes, page.has_more, page.exhaustive
