"""The store's calls as etcd's requests. Its JSON has bytes in base64, and leaves zeros out."""

import asyncio
import contextlib
import logging
from base64 import b64decode, b64encode
from collections.abc import AsyncGenerator, Awaitable, Callable

from siltmq._cluster.etcd.failover import Failover, Patience
from siltmq._cluster.etcd.failures import HistoryCompactedError, NoLeaseError
from siltmq._cluster.etcd.member import Json
from siltmq._cluster.membership.store import Entry, UnreachableError

log = logging.getLogger(__name__)

PAGE_KEYS = 1000
PATIENCE = Patience(step_s=1.0, total_s=4.0)
RENEWAL_PATIENCE = Patience(step_s=0.4, total_s=2.5)
PROBE_INTERVAL_S = 2.0
_READ_ATTEMPTS = 3


class EtcdStore:
    def __init__(self, etcd: Failover, prefix: str) -> None:
        self._etcd = etcd
        stem = _to_bytes(prefix.rstrip("/"))
        self._prefix = stem + b"/"
        # "0" is the character after "/".
        self._all_keys = {"key": _base64(self._prefix), "range_end": _base64(stem + b"0")}

    async def read_all(self) -> tuple[list[Entry], int]:
        for _ in range(_READ_ATTEMPTS - 1):
            with contextlib.suppress(HistoryCompactedError):
                return await self._read_pages()
        return await self._read_pages()

    async def watch(self, after_revision: int) -> AsyncGenerator[list[Entry], None]:
        await self._probe(after_revision)  # This finds a member that works, and logs in there.
        member, doubted = self._etcd.current, self._etcd.doubted
        news: asyncio.Queue[list[Entry] | Exception] = asyncio.Queue(1)

        async def follow() -> None:
            # From one revision early: older versions silently lose a deletion that is both the
            # first revision of a watch and the one at which history was compacted.
            request = {"create_request": self._all_keys | {"start_revision": after_revision or 1}}
            await member.follow("watch", request, self._changes, news.put)

        async def keep_probing() -> None:
            # etcd's own progress reports come every ten minutes, and from a stuck member too.
            while True:
                await asyncio.sleep(PROBE_INTERVAL_S)
                await self._probe(after_revision)

        async def end_after(job: Callable[[], Awaitable[object]], why: str = "") -> None:
            try:
                await job()
            except Exception as error:
                await news.put(error)
            else:
                await news.put(UnreachableError(f"etcd at {member.url} {why}"))

        jobs = [
            asyncio.create_task(end_after(follow, "ended the watch")),
            asyncio.create_task(end_after(doubted.wait, "is no longer heard from")),
            asyncio.create_task(end_after(keep_probing)),
        ]
        try:
            while not isinstance(item := await news.get(), Exception):
                if changes := [entry for entry in item if entry.revision > after_revision]:
                    yield changes
            raise item
        finally:
            # More than once, since httpx can swallow a cancellation while it connects.
            while [job for job in jobs if job.cancel()]:
                await asyncio.wait(jobs, timeout=0.1)

    async def swap(
        self, key: str, expected_revision: int, value: bytes | None, lease: int = 0
    ) -> Entry:
        def outcome(reply: Json) -> Entry:
            found = reply["responses"][-1]["response_range"].get("kvs")
            return self._entry(found[0]) if found else Entry(key, None, _revision(reply))

        name = {"key": _base64(self._prefix + _to_bytes(key))}
        change: Json = {"request_delete_range": name}
        if value is not None:
            change = {"request_put": name | {"value": _base64(value), "lease": str(lease)}}
        unchanged = {"target": "MOD", "result": "EQUAL", "mod_revision": str(expected_revision)}
        request = {
            "compare": [name | unchanged],
            "success": [change, {"request_range": name}],
            "failure": [{"request_range": name}],
        }
        return await self._etcd.ask("kv/txn", request, outcome, PATIENCE)

    async def grant(self, ttl_s: int) -> int:
        lease, granted_s = await self._etcd.ask(
            "lease/grant", {"TTL": ttl_s}, lambda r: (int(r["ID"]), int(r["TTL"])), PATIENCE
        )
        if granted_s > ttl_s:
            log.warning(
                "etcd's election timeout allows no lease under %d s, so a failed node is noticed "
                "after that long, and not after %d s",
                granted_s,
                ttl_s,
            )
        return lease

    async def renew(self, lease: int) -> bool:
        def is_alive(reply: Json) -> bool:
            if int(reply["ID"]) != lease:
                raise ValueError("another lease")
            return int(reply.get("TTL", 0)) > 0

        request = {"ID": str(lease)}
        return await self._etcd.ask("lease/keepalive", request, is_alive, RENEWAL_PATIENCE)

    async def revoke(self, lease: int) -> None:
        with contextlib.suppress(NoLeaseError):
            await self._etcd.ask("lease/revoke", {"ID": str(lease)}, _revision, PATIENCE)

    async def close(self) -> None:
        await self._etcd.close()

    async def _read_pages(self) -> tuple[list[Entry], int]:
        request: Json = self._all_keys | {"limit": PAGE_KEYS}
        entries, revision, rest = await self._etcd.ask("kv/range", request, self._page, PATIENCE)
        while rest:
            request = request | {"key": rest, "revision": str(revision)}
            page, _, rest = await self._etcd.ask("kv/range", request, self._page, PATIENCE)
            entries += page
        return entries, revision

    async def _probe(self, known_revision: int) -> None:
        """Only a member that is up to date, and in touch with a quorum, answers a read."""
        request = {"key": self._all_keys["key"], "count_only": True}
        revision = await self._etcd.ask("kv/range", request, _revision, PATIENCE)
        if revision < known_revision:
            raise UnreachableError(f"etcd went back from revision {known_revision} to {revision}")

    def _page(self, reply: Json) -> tuple[list[Entry], int, str | None]:
        """Its entries, etcd's present revision, and the key at which the next page starts."""
        pairs = reply.get("kvs", [])
        rest = _base64(b64decode(pairs[-1]["key"]) + b"\0") if reply.get("more") else None
        return [self._entry(pair) for pair in pairs], _revision(reply), rest

    def _changes(self, reply: Json) -> list[Entry]:
        if int(reply.get("compact_revision", 0)):
            raise UnreachableError("etcd has compacted the history that the watch needs")
        if reply.get("canceled"):
            raise UnreachableError(f"etcd cancelled the watch: {reply.get('cancel_reason')}")
        return [
            self._entry(event["kv"], deleted=event.get("type") == "DELETE")
            for event in reply.get("events", [])
        ]

    def _entry(self, pair: Json, deleted: bool = False) -> Entry:
        key = b64decode(pair["key"]).removeprefix(self._prefix).decode(errors="surrogateescape")
        value = None if deleted else b64decode(pair.get("value", ""))
        return Entry(key, value, int(pair["mod_revision"]))


def _revision(reply: Json) -> int:
    return int(reply["header"]["revision"])


def _to_bytes(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def _base64(data: bytes) -> str:
    return b64encode(data).decode()
