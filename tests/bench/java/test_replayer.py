import pytest

from bench.brokers import Siltmq, launched
from bench.errors import BenchError
from bench.java.replayer import replaying
from bench.plan import Plan
from bench.raw.stream import Shape
from bench.trials.filling import filled
from tests.support import data_requests, programs
from tests.support.batches import build_batch
from tests.support.wire import WireClient


def test_a_replay_passes_a_whole_backlog_and_fails_at_a_misplaced_message(tmp_path):
    programs.require(programs.kafka_classpath)
    shape = Shape("backlog", partitions=2, message_bytes=100, batch_messages=3)
    with launched(Siltmq(), Plan(tmp_path)) as broker, replaying() as replayer:
        stream = filled(broker, shape, laps=5)
        assert replayer.replay(broker, stream)["mb_per_s"] > 0

        with WireClient(broker.address) as client:
            for queue, first in ((0, 15), (1, 12)):
                values = [stream.key(queue, first + n).encode().ljust(100) for n in range(3)]
                data_requests.write(client, build_batch(values), "backlog", queue)
        stream.laps += 1
        replayer.replay(broker, stream, range(1))
        with pytest.raises(BenchError, match="replayer failed"):
            replayer.replay(broker, stream)
