"""Members act, hang up and crash in any order, and the group still keeps its promises."""

import asyncio

from hypothesis import given, settings
from hypothesis import strategies as st

from siltmq._broker.groups import GroupState
from siltmq._errors import RefusedError
from tests.support.group_stories import story

PREFERENCES = [{"range": b""}, {"sticky": b"", "range": b""}, {"sticky": b""}]
ACTS = ["join"] * 4 + ["sync"] * 3 + ["change", "beat", "leave", "crash", "delete", "cut_power"]
PAUSES_S = [0, 0, 0, 0.05, 0.05, 0.05, 20, 70]
steps = st.tuples(st.sampled_from(ACTS), st.integers(0, 3), st.sampled_from(PAUSES_S))


def start(scene, number):
    return (scene.static if number % 2 else scene.consumer)(f"member{number}")


@settings(max_examples=40)
@given(history=st.lists(steps, min_size=10, max_size=50))
@story({"group.max.size": 3, "group.initial.rebalance.delay.ms": 10})
async def test_every_request_is_answered_and_the_group_can_always_settle_again(scene, history):
    members, requests = [start(scene, number) for number in range(4)], []
    for step, (act, number, pause_s) in enumerate(history):
        member = members[number]
        match act:
            case "join":
                requests.append(member.join())
            case "change":
                requests.append(member.join(PREFERENCES[step % 3]))
            case "sync":
                requests.append(member.sync(dict.fromkeys(members, b"share")))
            case "beat":
                member.heartbeat()
            case "leave":
                member.leave()
            case "crash":
                members[number] = start(scene, number)
                for request in requests[-1:]:
                    request.cancel()
            case "delete":
                await scene.groups.membership.delete(["billing"])
            case "cut_power":
                await scene.cut_power()
        await asyncio.sleep(pause_s)

    await asyncio.sleep(200)
    for request in requests:
        assert request.cancelled() or isinstance(request.exception(), RefusedError | None)
    assert scene.group is None or scene.group.is_vacant

    await scene.stable("ann", "bob")
    assert (scene.group.state, len(scene.group.members)) == (GroupState.STABLE, 2)
