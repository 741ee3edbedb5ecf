"""What siltmq should reach: bounds on its median over the peer's, in the same run."""

from typing import NamedTuple


def is_higher_better(metric: str) -> bool:
    return metric.endswith("_per_s")


class RowKey(NamedTuple):
    workload: str
    peer: str
    metric: str


# The least ratio where higher is better, and otherwise the most.
TARGETS: dict[RowKey, float] = {
    **{
        RowKey(workload, "kafka", metric): 1
        for workload in ("bulk", "large", "backlog", "replicated")
        for metric in ("mb_per_s", "cpu_s_per_gb")
    },
    RowKey("backlog", "kafka", "one_mb_per_s"): 1,
    RowKey("defaults", "kafka", "mb_per_s"): 0.8,
    RowKey("wide", "kafka", "msgs_per_s"): 2,
    RowKey("durable", "kafka-fsync", "msgs_per_s"): 3,
    RowKey("durable", "rocketmq-fsync", "msgs_per_s"): 1,
    RowKey("latency", "kafka", "p99_ms"): 1,
    RowKey("noisy", "kafka", "p99_ms"): 1,
    RowKey("replicated", "kafka", "failover_s"): 1,
    RowKey("replicated", "kafka", "frozen_failover_s"): 1,
    RowKey("start", "kafka", "seconds"): 0.25,
    RowKey("start", "kafka", "rss_mb"): 0.25,
    **{
        RowKey(f"scale-{what}", "siltmq-tenth", "cpu_us_per_msg"): 1.2
        for what in ("data", "queues", "connections", "groups")
    },
}
