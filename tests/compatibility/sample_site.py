"""A broker on the files of a sample, whose wall clock stands still until it is moved."""

import json
import struct
import sys
import tarfile
from base64 import b64decode
from contextlib import ExitStack
from datetime import timedelta
from pathlib import Path

from tests.support.etcd_server import PREFIX, EtcdServer, encoded
from tests.support.process import BrokerProcess

SAMPLES = Path(__file__).with_name("samples")

# It replaces only what the standard library gives, so that it suits any release.
_AT_THE_FILES_TIME = """
import mmap, struct, sys, time
with open(sys.argv.pop(1), "rb") as file:
    now_ms = mmap.mmap(file.fileno(), 8, prot=mmap.PROT_READ)
time.time_ns = lambda: struct.unpack("<q", now_ms)[0] * 1_000_000
time.time = lambda: time.time_ns() / 1e9
from siltmq.__main__ import main
main()
"""
_SETTINGS = {
    "log.retention.ms": -1,
    "trace.retention.ms": -1,
    "log.retention.check.interval.ms": 50,
    "log.cleaner.backoff.ms": 50,
    "log.roll.ms": "1h",
    "tier.warm.after.ms": "1d",
    "tier.cold.after.ms": "10d",
    "tier.min.free.ratio": 0,
    "disk.reserve.bytes": 0,
    "producer.id.expiration.ms": 200,
    "half.check.interval.ms": 1,
    "half.max.checks": 1,
    "group.consumer.session.timeout.ms": "1h",
    "group.share.session.timeout.ms": "1h",
    "rocketmq.lock.timeout.ms": "1h",
}


def unpack(name, directory):
    """The site of a sample, not yet started, and what its clients knew."""
    with tarfile.open(SAMPLES / f"{name}.tar.xz") as archive:
        archive.extractall(directory, filter="data")
    site = Site(directory / "sample", is_cluster=name.endswith("cluster"))
    return site, json.loads((site.directory / "known.json").read_text())


class Site:
    """`directory` holds two data directories, both tiers, and what a test must know of them."""

    def __init__(self, directory, *, is_cluster=False):
        self.directory = directory
        self.data_dirs = [directory / "disk-1", directory / "disk-2"]
        self._clock = directory / "clock"
        self._etcd = EtcdServer(directory.with_name("etcd")) if is_cluster else None
        self._keys = directory / "etcd.json"
        self._stack = ExitStack()

    def __enter__(self):
        settings = _SETTINGS | {
            "tier.warm.dir": self.directory / "warm",
            "tier.cold.url": f"file://{self.directory}/cold",
            "auth.secrets.key.file": self.directory / "secrets.key",
        }
        with self._stack as stack:
            if self._etcd:
                settings |= stack.enter_context(self._etcd).settings
                self._load_etcd()
            self.broker = BrokerProcess(
                self.data_dirs[0],
                settings,
                arguments=["--data-dir", self.data_dirs[1]],
                command=[sys.executable, "-c", _AT_THE_FILES_TIME, self._clock],
                rocketmq=True,
            )
            stack.enter_context(self.broker)
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *exception):
        self._stack.close()
        assert "Traceback" not in self.broker.log

    @property
    def now_ms(self):
        return struct.unpack("<q", self._clock.read_bytes())[0]

    def set_time(self, now_ms):
        self._clock.touch()
        with self._clock.open("r+b") as file:
            file.write(struct.pack("<q", now_ms))

    def let_pass(self, **time):
        self.set_time(self.now_ms + timedelta(**time) // timedelta(milliseconds=1))

    def save_etcd(self):
        """All but the keys under a lease, which end with their node."""
        wanted = {"key": encoded(PREFIX), "range_end": encoded(PREFIX[:-1] + "0")}
        found = [each for each in self._etcd.ask("kv/range", wanted)["kvs"] if "lease" not in each]
        pairs = ([b64decode(each[part]).decode() for part in ("key", "value")] for each in found)
        self._keys.write_text(json.dumps(dict(pairs), indent=1))

    def _load_etcd(self):
        for key, value in json.loads(self._keys.read_text()).items() if self._keys.exists() else ():
            self._etcd.ask("kv/put", {"key": encoded(key), "value": encoded(value)})
