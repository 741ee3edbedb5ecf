"""Finds the records that may have a key."""

from siltmq._kernels.key_hash import key_hash
from siltmq._kernels.shortlist import Shortlist
from siltmq._loop.turns import Turns
from siltmq._storage.keys.catching_up import catch_up, renew
from siltmq._storage.keys.scope import Scope

# A search that has offered this many candidates in vain is wading through compacted records.
_MAX_MISSES = 512


class KeySearch:
    exhaustive = True

    def __init__(self, scope: Scope, key: bytes) -> None:
        self.is_waiting_for_index = False
        self._scope = scope
        self._hash = key_hash(scope.topic, key)

    async def fill(self, shortlist: Shortlist, latest_ms: int, misses: int) -> None:
        turns = Turns(16)
        for shard in self._scope.shards.values():
            while True:
                revision, self.is_waiting_for_index = shard.keys.revision, True
                await catch_up(shard, self._scope.route)
                if misses >= _MAX_MISSES:
                    await renew(shard, self._scope.route)
                self.is_waiting_for_index = False
                await shard.keys.search(self._hash, latest_ms, shortlist)
                if shard.keys.revision == revision:
                    break
            await turns.step()
