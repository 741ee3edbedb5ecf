import logging
import re

from siltmq.kafka import connection
from siltmq.server.logs import LINES_PER_WINDOW, WINDOW_S, FloodFilter, LineFormatter


def test_a_name_from_a_client_cannot_forge_a_line_or_steer_the_terminal():
    fields = {"levelname": "INFO", "msg": "Group %s is stable", "args": ("é\n\x1b[2J\x9b",)}
    line = LineFormatter().format(logging.makeLogRecord(fields))
    assert re.fullmatch(r"[\d-]{10} [\d:]{8}\.\d{3} INFO +(.*)", line)[1] == (
        r"Group é\n\x1b[2J\x9b is stable"
    )


def test_strangers_connections_cannot_flood_the_log_or_hide_other_lines():
    flood = FloodFilter()

    def passed(count, **given):
        usual = {"name": connection.log.name, "levelno": logging.WARNING, "created": 1000}
        records = [logging.makeLogRecord(usual | given) for _ in range(count)]
        return [each.getMessage() for each in records if flood.filter(each)]

    lines = passed(1000)
    assert (len(lines), "left out" in lines[-1]) == (LINES_PER_WINDOW, True)
    assert len(passed(1000, levelno=logging.ERROR) + passed(1000, name="siltmq.audit")) == 2000
    assert len(passed(1, lineno=7) + passed(1, created=1000 + WINDOW_S)) == 2
