"""A real run's use of the disk, beside the planner's forecast for it."""

import random

from confluent_kafka import Producer

from siltmq import Broker
from siltmq._planning import plan, read_inputs

_KEY_BYTES = 12


def measure(directory, *, size, is_keyed, count, after_each, settings=None):
    """Bytes on disk for each message. `after_each(producer, sent)` shapes the batches."""
    rng, failures = random.Random(1), []
    with Broker(directory, {"flush.mode": "async"} | (settings or {})) as broker:
        producer = Producer({"bootstrap.servers": broker.bootstrap_servers})
        producer.list_topics("orders", 60)
        for number in range(count):
            key = b"%012d" % number if is_keyed else None
            value = rng.randbytes(size - _KEY_BYTES * is_keyed)
            producer.produce(
                "orders", value, key, on_delivery=lambda e, _: e and failures.append(e)
            )
            after_each(producer, number + 1)
        assert (producer.flush(60), failures) == (0, [])
        producer.close()
    return (
        sum(each.stat().st_size for each in directory.glob("shard-*/**/*") if each.is_file())
        / count
    )


def forecast(*, size, is_keyed, rate, **more):
    """The same by the planner."""
    given = {"size": size, "rate": rate, "retention": "1s", "keys": int(is_keyed), **more}
    return (
        plan(read_inputs({name: str(each) for name, each in given.items()})).forecast_bytes / rate
    )
