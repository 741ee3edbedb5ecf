import json
import logging
import os
import re
import signal
import socket
import sys
from datetime import datetime

from siltmq._server.logs import LINES_PER_WINDOW, WINDOW_S, FloodFilter, LineFormatter
from siltmq._serving import link
from tests.support.probes import http_get
from tests.support.process import BrokerProcess


def test_a_name_from_a_client_cannot_forge_a_line_or_steer_the_terminal():
    fields = {"levelname": "INFO", "msg": "Group %s is stable", "args": ("é\n\x1b[2J\x9b",)}
    line = LineFormatter().format(logging.makeLogRecord(fields))
    assert re.fullmatch(r"[\d-]{10} [\d:]{8}\.\d{3} INFO +(.*)", line)[1] == (
        r"Group é\n\x1b[2J\x9b is stable"
    )


def test_strangers_connections_cannot_flood_the_log_or_hide_other_lines():
    flood = FloodFilter()

    def passed(count, **given):
        usual = {"name": link.log.name, "levelno": logging.WARNING, "created": 1000}
        records = [logging.makeLogRecord(usual | given) for _ in range(count)]
        return [each.getMessage() for each in records if flood.filter(each)]

    lines = passed(1000)
    assert (len(lines), "left out" in lines[-1]) == (LINES_PER_WINDOW, True)
    assert len(passed(1000, levelno=logging.ERROR) + passed(1000, name="siltmq.audit")) == 2000
    assert len(passed(1, lineno=7) + passed(1, created=1000 + WINDOW_S)) == 2


STRAY_OUTPUT = """
import signal, threading, warnings
def stray(*_):
    warnings.warn("of a library")
    threading.Thread(target=lambda: 1 / 0).start()
signal.signal(signal.SIGUSR1, stray)
from siltmq.__main__ import main
main()
"""


def test_every_line_of_a_json_log_is_an_object_and_none_has_a_secret(tmp_path):
    settings = {"log.format": "JSON", "log.level": "debug", "auth.required": True}
    secrets = {"SILTMQ_AUTH_ADMIN_USER": "root", "SILTMQ_AUTH_ADMIN_PASSWORD": "hunter2-hunter2"}
    command = (sys.executable, "-c", STRAY_OUTPUT)
    with BrokerProcess(tmp_path, settings, environment=secrets, command=command) as broker:
        assert http_get(f"{broker.http_url}/metrics")[0] == 401
        with socket.create_connection(("127.0.0.1", int(broker.http_url.split(":")[2]))) as raw:
            raw.sendall(b"no request\r\n\r\n")
            broker.wait_for_log("uvicorn.error")
        os.kill(broker.pid, signal.SIGUSR1)
        broker.wait_for_log("ZeroDivisionError")

        second = BrokerProcess(tmp_path, {"log.format": "json"})
        second.launch()
        assert second.wait() == 2
        assert broker.stop() == 0
    events = [json.loads(line) for line in broker.log.splitlines()]
    assert all(datetime.fromisoformat(each["time"]).tzinfo for each in events)
    assert {"py.warnings", "uvicorn.error"} < {each["logger"] for each in events}
    assert [each["level"] for each in events if "exception" in each] == ["critical"]
    assert "hunter2" not in broker.log
    assert json.loads(second.log)["level"] == "error"
