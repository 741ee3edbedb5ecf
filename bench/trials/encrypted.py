"""One load over TLS on both brokers, and in plaintext on a second of each."""

import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, replace

from bench.brokers import Broker, Kafka, Siltmq
from bench.java.generator import JavaLoad
from bench.plan import Plan, Side
from bench.trials.rounds import Measurement
from bench.trials.streaming import UnderLoad
from tests.support.certificates import Authority

OURS_PLAIN, THEIRS_PLAIN = "ours-plain", "theirs-plain"


@dataclass(frozen=True)
class Encrypted:
    load: JavaLoad
    ours: Siltmq
    theirs: Kafka

    def run(self, plan: Plan) -> Iterator[Measurement]:
        with tempfile.TemporaryDirectory(prefix="bench-tls-") as directory:
            ca = Authority(directory)
            # siltmq reads Kafka's settings, so both have the very same.
            store = {"ssl.keystore.type": "PEM", "ssl.keystore.location": ca.issue_server().both}
            trust = {"ssl.truststore.type": "PEM", "ssl.truststore.location": ca.file}
            brokers: dict[Side, Broker] = {
                "ours": self.ours.with_settings(store),
                "theirs": replace(self.theirs, settings={**self.theirs.settings, **store, **trust}),
                OURS_PLAIN: self.ours,
                THEIRS_PLAIN: self.theirs,
            }
            load = replace(self.load, kafka_settings={**self.load.kafka_settings, **trust})
            yield from UnderLoad(load, brokers).run(plan)
