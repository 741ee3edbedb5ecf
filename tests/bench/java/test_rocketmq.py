"""The benchmark's programs with RocketMQ's client, against siltmq."""

import pytest

from bench.brokers import Siltmq, launched
from bench.errors import BenchError
from bench.java import jvm
from bench.java.generator import JavaLoad
from bench.java.replayer import replaying
from bench.plan import Plan, Round, WireProtocol
from bench.raw.stream import Shape
from bench.trials.filling import filled
from tests.support import programs
from tests.support.remoting import RemotingClient

pytestmark = pytest.mark.long

ROCKETMQ = WireProtocol.ROCKETMQ


@pytest.fixture
def plan(tmp_path):
    programs.require(lambda: jvm.classpath(ROCKETMQ))
    return Plan(tmp_path, protocol=ROCKETMQ)


def voided_by(reason):
    """The reason is in a program's log, which the error gains as that program's block ends."""
    return pytest.raises(BenchError, match=reason)


def test_a_load_is_verified_until_a_message_is_doubled(plan):
    load = JavaLoad(message_bytes=100, partitions=3, keyed=True, tail=True, producers=2)
    with (
        voided_by("306 messages sent, 307 stored"),
        load.generating(ROCKETMQ) as generator,
        launched(Siltmq(), plan) as broker,
    ):
        generator.create_topic(broker)
        generator.produce(broker, Round(seconds=60, max_bytes=300 * 100))
        generator.verify(broker)
        with RemotingClient(broker.address) as client:
            client.send("bench", bytes(100))
        generator.verify(broker)


def test_a_first_message_waits_for_its_broker_and_a_refused_one_voids_the_run(plan):
    load = JavaLoad(message_bytes=1000, partitions=1)
    one_message = Round(seconds=60, max_bytes=1000)
    with (
        voided_by("a message was not acknowledged"),
        load.generating(ROCKETMQ) as generator,
    ):
        with launched(Siltmq(), plan) as broker:
            generator.produce(broker, one_message)
            generator.verify(broker)
            generator.disconnect(broker)
        with launched(Siltmq({"message.max.bytes": "500"}), plan) as broker:
            generator.create_topic(broker)


def test_a_replay_passes_a_whole_backlog_and_fails_at_a_misplaced_message(plan):
    shape = Shape("backlog", partitions=2, message_bytes=100, batch_messages=1)
    with (
        voided_by("message 40 of partition 1 is cut or misplaced"),
        launched(Siltmq(), plan) as broker,
        replaying(ROCKETMQ) as replayer,
    ):
        stream = filled(broker, shape, laps=40)
        assert replayer.replay(broker, stream)["mb_per_s"] > 0
        with RemotingClient(broker.address) as client:
            for queue, offset in ((0, 40), (1, 39)):
                client.send("backlog", stream.key(queue, offset).encode().ljust(100), queue)
        stream.laps += 1
        replayer.replay(broker, stream, range(1))
        replayer.replay(broker, stream, range(1, 2))
