"""One tenant's paced load, while another floods the broker and replays a large backlog."""

import json
import shutil
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass

from bench import http_api
from bench.brokers import Launched, Siltmq, launched
from bench.java.generator import JavaLoad
from bench.pinned import CLIENT_CORE, Pinned, Together, pinned
from bench.plan import Plan, Round, Side
from bench.raw import topics
from bench.raw.connection import Connection
from bench.raw.producer import Producer
from bench.raw.stream import Shape, Stream
from bench.stopwatch import Sample
from bench.trials.cold import QUIET
from bench.trials.filling import settle_all
from bench.trials.rounds import Measurement, alternate, wait_for_quiet, warm_up

EQUAL = "equal"  # both tenants have normal priority
TOGETHER = "together"  # the paced load is the flooding tenant's own
ALONE = "alone"  # there is no paced load

_PACED, _NOISY = "paced", "noisy"  # each is a tenant and its user
_PASSWORD = "password-of-the-benchmark"


@dataclass(frozen=True)
class _LoggedIn:
    broker: Launched
    user: str

    @property
    def address(self) -> str:
        return f"SASL_PLAINTEXT://{self.user}:{_PASSWORD}@{self.broker.address}"

    @property
    def process(self) -> Pinned | Together:
        return self.broker.process

    def connect(self) -> Connection:
        return self.broker.connect((self.user, _PASSWORD))

    def drop_page_cache(self, *, above_bytes: int = 0) -> None:
        self.broker.drop_page_cache(above_bytes=above_bytes)


@dataclass(frozen=True)
class BesideTenant:
    load: JavaLoad
    flood: Shape
    backlog: Shape
    backlog_bytes: int
    cap_bytes: int
    ours: Siltmq

    def run(self, plan: Plan) -> Iterator[Measurement]:
        with (
            self.load.generating() as generator,
            launched(self.ours, plan, self.cap_bytes) as broker,
        ):
            backlog = self._prepare(broker, plan)
            targets = {side: _LoggedIn(broker, _PACED) for side in plan.sides}
            if TOGETHER in targets:
                targets[TOGETHER] = _LoggedIn(broker, _NOISY)
            for target in {each.user: each for each in targets.values()}.values():
                generator.create_topic(target)

            def measure(side: Side, limits: Round) -> Sample:
                def paced() -> Sample:
                    if side != ALONE:
                        return generator.produce(targets[side], limits)
                    time.sleep(limits.seconds)
                    return {}

                _set_priorities(broker, *(("normal",) * 2 if side == EQUAL else ("high", "low")))
                _await_cleaning(broker, plan)
                wait_for_quiet(broker)
                if side == QUIET or limits.warm_up:
                    sample = generator.produce(targets[side], limits)
                else:
                    sample = self._during_flood(broker, flooder, paced)
                generator.verify(targets[side])
                return sample

            with self._flooding(broker, backlog) as flooder:
                yield from warm_up(plan, plan.sides[:1], measure)
                yield from alternate(plan, measure)

    def _prepare(self, broker: Launched, plan: Plan) -> Stream:
        for name in (_PACED, _NOISY):
            user = {"name": name, "tenant": name, "password": _PASSWORD}
            http_api.change(broker, "POST", "/api/v1/tenants", {"name": name})
            http_api.change(broker, "POST", "/api/v1/users", user)
        stream = Stream(self.backlog)
        with broker.connect((_NOISY, _PASSWORD)) as connection:
            topics.create(connection, self.backlog)
            Producer(connection, stream).write(
                self.backlog.laps_for(self.backlog_bytes * plan.scale)
            )
        settle_all(broker)
        return stream

    @contextmanager
    def _flooding(self, broker: Launched, backlog: Stream) -> Iterator[Pinned]:
        job = {
            "address": broker.address,
            "login": (_NOISY, _PASSWORD),
            "flood": asdict(self.flood),
            "backlog": asdict(backlog.shape),
            "origin_ms": backlog.timestamp(0),
            "laps": backlog.laps,
        }
        command = [sys.executable, "-m", "bench.raw.flooder", json.dumps(job)]
        # It shares the client's core, and must not be what delays the paced messages.
        with pinned("flooder", command, CLIENT_CORE, interactive=True, yielding=True) as process:
            yield process

    def _during_flood(
        self, broker: Launched, flooder: Pinned, work: Callable[[], Sample]
    ) -> Sample:
        flooder.ask("begin")
        read_before, _ = broker.process.disk_bytes()
        sample = work()
        read_after, _ = broker.process.disk_bytes()
        done = json.loads(flooder.ask("end"))
        each_second = 1 / 1e6 / done["seconds"]
        return sample | {
            "flood_mb_per_s": done["written"] * self.flood.message_bytes * each_second,
            "replay_mb_per_s": done["read"] * self.backlog.message_bytes * each_second,
            "disk_read_mb_per_s": (read_after - read_before) * each_second,
        }


def _await_cleaning(broker: Launched, plan: Plan) -> None:
    """What the last flood left behind would slow a quiet round too, and flatter the ratio."""
    http_api.await_settled(broker)
    for _ in range(10):
        before = shutil.disk_usage(plan.directory).used, broker.process.disk_bytes()[0]
        time.sleep(1.2)
        after = shutil.disk_usage(plan.directory).used, broker.process.disk_bytes()[0]
        if all(abs(new - old) < 10**6 for old, new in zip(before, after, strict=True)):
            return


def _set_priorities(broker: Launched, paced: str, noisy: str) -> None:
    for name, priority in ((_PACED, paced), (_NOISY, noisy)):
        http_api.change(broker, "PATCH", f"/api/v1/tenants/{name}", {"priority": priority})
