"""Fetch and share sessions belong to their users, and follow their rights."""

import asyncio

import pytest
from kio.schema.errors import ErrorCode

from siltmq._kafka import fetch_sessions
from siltmq._kafka.share import sessions as share_sessions
from tests.kafka.rights.clients import (
    DENIED,
    GROUP,
    READ,
    TOPIC,
    client_of,
)
from tests.support.access import LOCKED, add_acls, deny
from tests.support.data_requests import answers, fetch_request
from tests.support.group_stories import moment, story
from tests.support.share_requests import ACCEPT, delivered, partitions_in


def fetch_table(scene, slots):
    return fetch_sessions.FetchSessions(slots, scene.core.rng)


async def open_session(client):
    return (await client.call(fetch_request({0: 0}, session_epoch=0))).session_id


def resume(client, session_id, epoch=1, **fields):
    return client.call(fetch_request({}, session_id=session_id, session_epoch=epoch, **fields))


@story(LOCKED)
async def test_a_fetch_session_is_neither_used_nor_ended_by_another_user(scene):
    table = fetch_table(scene, 9)
    ann, bob = [await client_of(scene, user, "a", fetches=table) for user in ("ann", "bob")]
    session_id = await open_session(ann)
    assert (await resume(bob, session_id)).error_code.name == "fetch_session_id_not_found"
    await resume(bob, session_id, epoch=-1)
    assert (await resume(ann, session_id)).session_id == session_id


@pytest.mark.parametrize("is_memory_short", [False, True])
@story(LOCKED)
async def test_a_tenant_that_has_all_fetch_sessions_gives_up_half(
    scene, monkeypatch, is_memory_short
):
    table = fetch_table(scene, 99 if is_memory_short else 4)
    ann, eve = [await client_of(scene, user, user, fetches=table) for user in ("ann", "eve")]
    assert all([await open_session(eve) for _ in range(4)])
    if is_memory_short:
        monkeypatch.setattr(fetch_sessions, "_MAX_MEMORY_BYTES", table._memory.total)
    *kept, refused = [await open_session(ann) for _ in range(3)]
    assert (refused, await open_session(eve)) == (0, 0)
    assert [(await resume(ann, each)).error_code for each in kept] == [0, 0]


@story(LOCKED)
async def test_a_waiting_fetch_gets_nothing_once_its_right_is_gone(scene):
    ann = await client_of(scene, "ann", "a", fetches=fetch_table(scene, 1))
    await ann.create("orders")
    session_id = await open_session(ann)
    waiting = asyncio.create_task(resume(ann, session_id, min_bytes=1, max_wait=60_000))
    await moment()
    await add_acls(scene.core, "a", deny("ann", READ, TOPIC, "orders"))
    assert await ann.write(b"v") == 0
    for reply in await waiting, await resume(ann, session_id, 2):
        assert (answers(reply)[0].error_code.name, answers(reply)[0].records) == (DENIED, b"")


@pytest.mark.parametrize("kind", [TOPIC, GROUP])
@story(LOCKED)
async def test_a_waiting_share_fetch_gets_nothing_once_its_right_is_gone(scene, kind):
    ann = await client_of(scene, "ann", "a")
    topic_id = await ann.start_sharing()
    waiting = asyncio.create_task(ann.share(topic_id, max_wait=60_000))
    await moment()
    await add_acls(scene.core, "a", deny("ann", READ, kind))
    assert await ann.write(b"v") == 0
    assert delivered(await waiting) == {}
    reply = await ann.share(topic_id, epoch=1)
    code = reply.error_code or partitions_in(reply)[0].error_code
    assert code.name == f"{kind.name.lower()}_authorization_failed"


@story(LOCKED)
async def test_a_members_id_gives_another_user_neither_its_session_nor_its_leases(scene):
    ann, bob = [await client_of(scene, user, "a") for user in ("ann", "bob")]
    topic_id, accepted = await ann.start_sharing(), [(0, 0, ACCEPT)]
    await ann.write(b"v")
    assert delivered(await ann.share(topic_id)) == {b"v": 1}
    assert (await bob.share(topic_id, epoch=1)).error_code.name == "share_session_not_found"
    assert delivered(await bob.share(topic_id)) == {}
    for client, outcome in (bob, "invalid_record_state"), (ann, "none"):
        (answer,) = partitions_in(await client.share(topic_id, epoch=1, acknowledged=accepted))
        assert ErrorCode(answer.acknowledge_error_code).name == outcome


@pytest.mark.parametrize("max_partitions", [99, 2])
@story(LOCKED | {"group.share.max.share.sessions": 4})
async def test_a_tenant_that_has_all_share_sessions_gives_up_half(
    scene, monkeypatch, max_partitions
):
    monkeypatch.setattr(share_sessions, "MAX_PARTITIONS", max_partitions)
    ann, eve = [await client_of(scene, user, user) for user in ("ann", "eve")]
    ids = {client: await client.start_sharing() for client in (ann, eve)}
    room = min(4, max_partitions)

    async def opened(client, members):
        return sum([not (await client.share(ids[client], each)).error_code for each in members])

    assert await opened(eve, "abcde") == room
    assert await opened(ann, "abcde") == room // 2
    assert await opened(eve, "xyz") == 0
    assert (await ann.share(ids[ann], "a", epoch=1)).error_code == 0
