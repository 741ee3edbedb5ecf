import resource
import signal
import sys

import pytest

from tests.support.probes import consume, http_get, produce
from tests.support.process import BrokerProcess
from tests.support.wire import WireClient


def siltmq_after(preamble):
    return (sys.executable, "-c", f"{preamble}\nfrom siltmq.__main__ import main\nmain()")


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT], ids=lambda each: each.name)
def test_a_signal_stops_a_busy_broker_cleanly_and_it_restarts_on_the_same_ports(tmp_path, number):
    with BrokerProcess(tmp_path) as broker:
        produce(broker, "orders", b"one")
        assert http_get(f"{broker.http_url}/healthz")[0] == 200
        addresses = broker.bootstrap_servers, broker.http_url
        with WireClient(broker.bootstrap_servers) as client:
            client.ask("api_versions", 0)
            assert broker.stop(number) == 0
        assert f"Stopping on {number.name}" in broker.log
        assert all(" INFO " in line for line in broker.log.splitlines())

        broker.start()
        assert (broker.bootstrap_servers, broker.http_url) == addresses
        assert consume(broker, "orders") == [b"one"]


STALLED_IMPORT = """
import sys, time
def stall(event, arguments):
    if event == "import" and arguments[0] == "typer":
        print("stalled", flush=True)
        time.sleep(100)
sys.addaudithook(stall)
"""
STALLED_RECOVERY = """
import asyncio, siltmq._broker.core
async def stall(*arguments, **keywords):
    print("stalled", flush=True)
    await asyncio.sleep(100)
siltmq._broker.core.BrokerCore.open = stall
"""
STALLED_STOP = """
import asyncio, os, signal
from siltmq._broker.core import BrokerCore
close = BrokerCore.close
async def signal_and_close(core):
    os.kill(os.getpid(), signal.SIGTERM)
    await asyncio.sleep(0.05)
    await close(core)
    print("closed", flush=True)
BrokerCore.close = signal_and_close
"""


@pytest.mark.parametrize("fault", [STALLED_IMPORT, STALLED_RECOVERY], ids=["import", "recovery"])
def test_a_signal_during_the_start_is_a_clean_stop(tmp_path, fault):
    broker = BrokerProcess(tmp_path, command=siltmq_after(fault))
    broker.launch()
    broker.wait_for_log("stalled")
    assert broker.stop() == 0
    assert "Traceback" not in broker.log


def test_a_second_signal_does_not_cut_the_stop_short(tmp_path):
    with BrokerProcess(tmp_path, command=siltmq_after(STALLED_STOP)) as broker:
        assert broker.stop() == 0
        assert "closed" in broker.log


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="reading its limits needs Linux")
def test_the_open_file_limit_is_raised_as_far_as_it_goes(tmp_path):
    lowered = "import resource; resource.setrlimit(resource.RLIMIT_NOFILE, (100, 900))"
    with BrokerProcess(tmp_path, command=siltmq_after(lowered)) as broker:
        assert resource.prlimit(broker.pid, resource.RLIMIT_NOFILE) == (900, 900)


def test_the_web_server_is_not_loaded_for_kafka_clients(tmp_path):
    with BrokerProcess(tmp_path, environment={"PYTHONPROFILEIMPORTTIME": "1"}) as broker:
        produce(broker, "orders", b"one")
        broker.stop()
    imported = {line.rpartition("|")[2].strip() for line in broker.log.splitlines()}
    assert "uvloop" in imported
    assert not imported & {"fastapi", "uvicorn", "prometheus_client", "rich"}
