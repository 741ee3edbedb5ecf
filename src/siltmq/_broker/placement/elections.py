"""Elections that an operator asks for. They concern whole shards."""

from collections.abc import Iterable

from siltmq._broker.core import BrokerCore
from siltmq._broker.placement.nodes import NO_LEADER
from siltmq._errors import ErrorCode, RefusedError
from siltmq._loop.turns import Turns

Outcomes = dict[int, RefusedError | None]
"""By shard. None stands for a new leader."""

NOT_NEEDED = RefusedError(ErrorCode.ELECTION_NOT_NEEDED, "the partition needs no election")


async def elect_preferred(broker: BrokerCore, shard_ids: Iterable[int]) -> Outcomes:
    outcomes: Outcomes = {}
    turns = Turns()
    for shard_id in shard_ids:
        replicas = broker.nodes.replicas_of(shard_id)
        preferred = next(iter(replicas.assigned), NO_LEADER)
        if preferred not in replicas.in_sync:
            why = f"its preferred leader, node {preferred}, is down or not in sync"
            outcomes[shard_id] = RefusedError(ErrorCode.PREFERRED_LEADER_NOT_AVAILABLE, why)
        else:
            outcomes[shard_id] = NOT_NEEDED if preferred == replicas.leader else None
        await turns.step()
    wanted = [shard_id for shard_id, outcome in outcomes.items() if outcome is None]
    if wanted and broker.member:
        why = "the leader has not handed over in time; see `siltmq cluster status`"
        failed = await broker.member.preferred_leaders.elect(wanted)
        outcomes |= dict.fromkeys(
            failed, RefusedError(ErrorCode.PREFERRED_LEADER_NOT_AVAILABLE, why)
        )
    return outcomes


async def refuse_unclean(broker: BrokerCore, shard_ids: Iterable[int]) -> Outcomes:
    refusal = RefusedError(
        ErrorCode.ELIGIBLE_LEADERS_NOT_AVAILABLE,
        "only an in-sync replica may lead, since any other lacks acknowledged messages:"
        " bring one back",
    )
    outcomes: Outcomes = {}
    turns = Turns()
    for shard_id in shard_ids:
        is_led = broker.nodes.replicas_of(shard_id).leader != NO_LEADER
        outcomes[shard_id] = NOT_NEEDED if is_led else refusal
        await turns.step()
    return outcomes
