"""Where shards should lie and who should lead them. A target is some nodes, the leader first."""

from collections import Counter
from collections.abc import Container, Iterable, Mapping
from typing import NamedTuple

Target = tuple[int, ...]


class Site(NamedTuple):
    """A node that is to hold replicas."""

    rack: str | None
    is_up: bool


class Layout:
    """Some targets by shard id. Each change says how it would leave them, in `targets`."""

    def __init__(self, sites: Mapping[int, Site], targets: Mapping[int, Target]) -> None:
        self.before = targets
        self.targets = dict(targets)
        self._sites = sites
        self._replicas = Counter(node for target in targets.values() for node in target)
        self._leaders = Counter(target[0] for target in targets.values())

    def place(self, shard_id: int, factor: int) -> Target:
        """A new shard, on at most as many nodes as there are."""
        chosen = self._filled([], factor)
        leader = min(chosen, key=lambda node: (not self._sites[node].is_up, self._leaders[node]))
        others = [node for node in chosen if node != leader]
        # In turn, so that a failed node's shards fall to all the others.
        turn = self._leaders[leader] % max(1, len(others))
        self._set(shard_id, (leader, *others[turn:], *others[:turn]))
        return self.targets[shard_id]

    def resize(self, shard_id: int, factor: int) -> None:
        """Keep the nodes that are still sites, and add to them."""
        kept = [node for node in self.targets[shard_id] if node in self._sites]
        if chosen := self._filled(kept[:factor], factor):
            self._set(shard_id, tuple(chosen))

    def spread(self) -> None:
        """Move replicas to other racks, and from nodes with many to those with few."""
        has_moved = True
        while has_moved:
            has_moved = False
            for shard_id, target in self.targets.items():
                if better := self._with_one_moved(target):
                    self._set(shard_id, better)
                    has_moved = True

    def even_out_leaders(self, fixed: Container[int] = ()) -> None:
        has_moved = True
        while has_moved:
            has_moved = False
            for shard_id, target in self.targets.items():
                sited = [node for node in target if node in self._sites]
                best = min(sited, key=self._leaders.__getitem__, default=target[0])
                if self._leaders[target[0]] - self._leaders[best] >= 2 and shard_id not in fixed:
                    self._set(shard_id, (best, *(node for node in target if node != best)))
                    has_moved = True

    def _filled(self, chosen: list[int], factor: int) -> list[int]:
        def cost(node: int) -> tuple[int, ...]:
            crowding = self._crowding([*chosen, node])
            return crowding, not self._sites[node].is_up, self._replicas[node], self._leaders[node]

        while len(chosen) < factor and (rest := sorted(self._sites.keys() - set(chosen))):
            chosen = [*chosen, min(rest, key=cost)]
        return chosen

    def _with_one_moved(self, target: Target) -> Target | None:
        if not self._sites.keys() >= set(target):
            return None
        up = sorted(node for node, site in self._sites.items() if site.is_up)
        crowding = self._crowding(target)
        moves = [
            (self._crowding(moved) - crowding, self._replicas[new] - self._replicas[old] + 1, moved)
            for old in target
            for new in up
            if old in up and new not in target
            for moved in [tuple(new if node == old else node for node in target)]
        ]
        best = min(moves, default=None)
        return best[2] if best and best[:2] < (0, 0) else None

    def _crowding(self, nodes: Iterable[int]) -> int:
        """How many pairs share a rack. A node without one has its own."""
        racks = Counter(self._sites[node].rack or node for node in nodes)
        return sum(count * (count - 1) // 2 for count in racks.values())

    def _set(self, shard_id: int, target: Target) -> None:
        old = self.targets.get(shard_id, ())
        self._replicas.subtract(old)
        self._leaders.subtract(old[:1])
        self._replicas.update(target)
        self._leaders.update(target[:1])
        self.targets[shard_id] = target
