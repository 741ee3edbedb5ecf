"""What the tests of access share."""

import asyncio
import hashlib
import hmac
import json
from base64 import b64decode, b64encode

from siltmq._broker.access.model import Mechanism
from siltmq._broker.access.users import SaltedPassword
from tests.support.access import HOST, LOCKED
from tests.support.simulation import SimulatedDisk, open_broker

SHA_256, SHA_512 = Mechanism


async def locked(settings=None, disk=None):
    return await open_broker(disk or SimulatedDisk(seed=1), LOCKED | (settings or {}))


def now_s():
    return asyncio.get_running_loop().time()


def audited(caplog, **wanted):
    events = [json.loads(r.getMessage()) for r in caplog.records if r.name == "siltmq.audit"]
    return [event for event in events if wanted.items() <= event.items()]


def salted(password, mechanism=SHA_256, salt=b"salt", iterations=4096):
    digest = hashlib.pbkdf2_hmac(mechanism.hash_name, password.encode(), salt, iterations)
    return SaltedPassword(iterations, salt, digest)


def signed_with(secret):
    return lambda held: hmac.compare_digest(held, secret.encode())


async def challenge(core, name, mechanism=SHA_256, host=HOST, header="n,,"):
    exchange = core.access.logins.scram(mechanism, host)
    bare = f"n={name.replace('=', '=3D').replace(',', '=2C')},r=client"
    reply = (await exchange.step((header + bare).encode())).decode()
    return exchange, f"{bare},{reply}", dict(part.split("=", 1) for part in reply.split(","))


async def scram(core, name, password, mechanism=SHA_256, *, header="n,,", edit=str, meanwhile=None):
    """A client, by RFC 5802. `edit` changes its last message before the proof is computed."""
    exchange, said, told = await challenge(core, name, mechanism, header=header)
    digest = mechanism.hash_name
    key = salted(password, mechanism, b64decode(told["s"]), int(told["i"])).salted
    final = edit(f"c={b64encode(header.encode()).decode()},r={told['r']}")
    client_key, said = hmac.digest(key, b"Client Key", digest), f"{said},{final}".encode()
    signature = hmac.digest(hashlib.new(digest, client_key).digest(), said, digest)
    proof = bytes(one ^ other for one, other in zip(client_key, signature, strict=True))
    if meanwhile:
        await meanwhile()
    verdict = await exchange.step(final.encode() + b",p=" + b64encode(proof))
    expected = hmac.digest(hmac.digest(key, b"Server Key", digest), said, digest)
    assert verdict == b"v=" + b64encode(expected)
    return exchange.caller
