import asyncio
import errno
import os
import subprocess
import sys
from pathlib import Path

import pytest

from siltmq._storage.tiers import cloud
from siltmq._storage.tiers.cloud import open_store, part_bytes
from siltmq._storage.tiers.store import StoreError
from tests.storage.tiers.objects import MIB, on_uvloop, put, read
from tests.support.s3_server import ACCESS_KEY
from tests.support.scripted_http import Answer, ScriptedServer

STARTED = Answer(body=b"<Result><UploadId>1</UploadId></Result>")
EVERY_CALL = pytest.mark.parametrize(
    "call",
    [
        lambda store: put(store, "a", b"data"),
        lambda store: put(store, "a", bytes(9 * MIB)),
        lambda store: read(store, "a", 0, 4),
        lambda store: store.delete("a"),
    ],
    ids=["put", "put in parts", "read", "delete"],
)


@pytest.fixture
def scripted(monkeypatch):
    """Opens a store on a server that answers as told."""
    servers = []

    def start(answer):
        servers.append(ScriptedServer(answer).__enter__())
        monkeypatch.setenv("AWS_ENDPOINT_URL", servers[-1].url)
        return open_store("s3://bucket"), servers[-1]

    yield start
    for server in servers:
        server.__exit__()


async def failure(work):
    with pytest.raises(StoreError) as caught:
        await work
    assert caught.value.errno == errno.EAGAIN
    assert "\n" not in str(caught.value)
    return str(caught.value)


async def until(condition):
    while not condition():  # noqa: ASYNC110
        await asyncio.sleep(0.01)


@pytest.mark.parametrize("size", [9 * MIB, 80_000 * MIB, 80_000 * MIB + 1, 5 << 40])
def test_parts_keep_to_the_limits_of_s3(size):
    assert 5 * MIB <= part_bytes(size) <= 5 << 30
    assert part_bytes(size) * 10_000 >= size


@EVERY_CALL
@on_uvloop
async def test_a_store_that_is_down_says_so(call, monkeypatch):
    monkeypatch.setattr(cloud, "_WRITING", cloud._WRITING._replace(retries=0))
    monkeypatch.setattr(cloud, "_READING", cloud._READING._replace(retries=0))
    message = await failure(call(open_store("s3://bucket/prefix")))
    assert "s3://bucket/prefix/a" in message
    assert "Connection refused" in message


@EVERY_CALL
@on_uvloop
async def test_a_wrong_key_is_reported(s3, monkeypatch, call):
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "the-wrong-key")
    assert "SignatureDoesNotMatch" in await failure(call(open_store(s3.new_url())))


@EVERY_CALL
@on_uvloop
async def test_a_missing_bucket_is_not_taken_for_a_missing_object(scripted, call):
    store, _ = scripted(lambda _: Answer(404, b"<Error><Code>NoSuchBucket</Code></Error>"))
    assert "NoSuchBucket" in await failure(call(store))


@EVERY_CALL
@on_uvloop
async def test_a_refusal_that_quotes_the_request_gives_no_secret_away(scripted, monkeypatch, call):
    def quoting(heard):
        body = (
            '<?xml version="1.0"?>\n<Error><Code>InvalidToken</Code>'
            f"<Message>{ACCESS_KEY} with a-session-token</Message>"
            f"<CanonicalRequest>{heard.headers}</CanonicalRequest></Error>"
        )
        return Answer(403, body.encode())

    monkeypatch.setenv("AWS_SESSION_TOKEN", "a-session-token")
    message = await failure(call(scripted(quoting)[0]))
    assert message.endswith("InvalidToken: $AWS_ACCESS_KEY_ID with $AWS_SESSION_TOKEN")


@on_uvloop
async def test_a_store_that_asks_to_slow_down_is_asked_again(scripted):
    answers = iter([Answer(503), Answer(429), Answer()])
    store, server = scripted(lambda _: next(answers))
    await put(store, "a", b"data")
    assert [(heard.method, heard.body_bytes) for heard in server.heard] == [("PUT", 4)] * 3


@pytest.mark.parametrize(
    "answer",
    [
        Answer(200, b"the whole object"),
        Answer(206, b"ab", [("Content-Range", "bytes 4-7/100"), ("Content-Length", 4)]),
        Answer(206, b"abcd", [("Content-Range", "bytes 0-3/100")]),
        Answer(206, b"abcdefgh", [("Content-Range", "bytes 4-7/100")]),
    ],
    ids=["range ignored", "cut off", "another range", "too long"],
)
@on_uvloop
async def test_an_answer_that_is_not_the_range_is_an_error(scripted, answer):
    await failure(read(scripted(lambda _: answer)[0], "a", 4, 4))


@on_uvloop
async def test_a_store_that_hangs_gets_few_requests_and_every_reader_an_error(
    scripted, monkeypatch
):
    store, server = scripted(lambda _: None)
    patient = [asyncio.create_task(read(store, "a", 0, 4)) for _ in range(16)]
    await until(lambda: len(server.heard) == 16)
    for task in patient:
        task.cancel()
    monkeypatch.setattr(cloud, "_DEADLINE_S", 0.1)
    messages = await asyncio.gather(*(failure(read(store, "a", 0, 4)) for _ in range(50)))
    assert set(messages) == {"can't read s3://bucket/a: no answer in 0.1 s"}
    assert len(server.heard) == 16


@on_uvloop
async def test_a_slow_store_holds_the_source_back(scripted):
    store, server = scripted(lambda heard: STARTED if heard.method == "POST" else None)
    taken = 0

    async def endless():
        nonlocal taken
        while True:
            taken += MIB
            yield bytes(MIB)

    putting = asyncio.create_task(store.put("a", endless(), 10_000 * MIB))
    await until(lambda: len(server.heard) >= 4)
    await asyncio.sleep(0.1)
    assert [heard.body_bytes for heard in server.heard] == [0, 8 * MIB, 8 * MIB, 8 * MIB]
    assert taken <= 27 * MIB
    server.closing.set()
    putting.cancel()
    await asyncio.wait([putting])


@on_uvloop
async def test_a_refused_part_aborts_its_upload(scripted):
    answers = {"POST": STARTED, "PUT": Answer(400), "DELETE": Answer(204)}
    store, server = scripted(lambda heard: answers[heard.method])
    assert "400 Bad Request" in await failure(put(store, "a", bytes(64 * MIB)))
    assert ("DELETE", "/bucket/a?uploadId=1") in [heard[:2] for heard in server.heard]


@on_uvloop
async def test_a_cancelled_upload_leaves_no_parts(s3, monkeypatch):
    async def stalling():
        yield bytes(9 * MIB)
        await asyncio.Future()

    monkeypatch.setattr(cloud, "_ABORT_S", 60)
    before = s3.unfinished_uploads()
    putting = asyncio.create_task(open_store(s3.new_url()).put("a", stalling(), 20 * MIB))
    await until(lambda: s3.unfinished_uploads() > before)
    putting.cancel()
    await asyncio.wait([putting])
    assert s3.unfinished_uploads() == before


@on_uvloop
async def test_a_file_is_synced_with_its_directories(tmp_path, monkeypatch):
    synced = []
    monkeypatch.setattr(os, "fsync", lambda fd: synced.append(Path(f"/dev/fd/{fd}").readlink()))
    await put(open_store(f"file://{tmp_path}/cold"), "shard/a", b"data")
    assert synced == [tmp_path / name for name in ("cold/shard/a", "cold/shard", "cold", "")]


@on_uvloop
async def test_deleting_a_file_takes_what_a_crash_left_of_it(tmp_path):
    for name in ("a#1", "ab#1"):
        (tmp_path / name).touch()
    await open_store(tmp_path.as_uri()).delete("a")
    assert [path.name for path in tmp_path.iterdir()] == ["ab#1"]


EXITING = """
import asyncio, threading, time, uvloop
from siltmq._storage.tiers.cloud import open_store

async def chunks():
    for _ in range(9):
        yield bytes(1 << 20)

async def busy(call):
    while True:
        await call()
        answered.set()

async def main():
    store, buffer = open_store("s3://bucket"), memoryview(bytearray(4))
    calls = [lambda: store.read_into("a", buffer, 0)] * 8
    calls += [lambda: store.size("hangs"), lambda: store.put("a", chunks(), 9 << 20)]
    await asyncio.gather(*map(busy, calls))

class Lingering:
    def __del__(self, sleep=time.sleep):
        sleep(0.2)  # Answers arrive while the interpreter is being torn down.

answered, lingering = threading.Event(), Lingering()
threading.Thread(target=lambda: uvloop.run(main()), daemon=True).start()
answered.wait()
time.sleep(0.1)
"""


def test_a_program_exits_cleanly_with_requests_in_flight(scripted):
    answers = {
        "GET": Answer(206, b"data", [("Content-Range", "bytes 0-3/4")]),
        "POST": Answer(body=b"<Result><UploadId>1</UploadId><ETag>1</ETag></Result>"),
        "PUT": Answer(),
    }
    scripted(lambda heard: answers.get(heard.method))
    done = subprocess.run([sys.executable, "-c", EXITING], capture_output=True, timeout=60)
    assert (done.returncode, done.stderr) == (0, b"")
