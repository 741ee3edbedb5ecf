import re

import pytest

from tests.clients import logins
from tests.clients.java_programs import run_tool
from tests.kafka.locked import locked_broker
from tests.support.admin_requests import create_topic
from tests.support.data_requests import stored_values


@pytest.mark.long
def test_the_java_producer_logs_in_again_in_time_and_reports_its_throttling(tmp_path):
    tenants = {"slow": {"produce_bytes_per_s": 200_000}}
    with locked_broker(tmp_path, tenants, {"connections.max.reauth.ms": 2000}) as locked:
        create_topic(locked.client("slow"))
        load = "--topic orders --num-records 200 --record-size 10000 --throughput 40"
        command = f"producer-perf-test {load} --print-metrics {logins.java(tmp_path, 'slow')}"
        metrics = dict(
            re.findall(r"producer-metrics:([\w-]+):\S+ +: (\S+)", run_tool(locked.address, command))
        )
        assert len(stored_values(locked.client("slow"))) == 200
    assert float(metrics["successful-reauthentication-total"]) > 0
    assert float(metrics["produce-throttle-time-max"]) > 0
    assert float(metrics["record-retry-total"]) == 0
