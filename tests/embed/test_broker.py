import asyncio
import logging
import os
import signal
import socket
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

import pytest

import siltmq
from siltmq._broker.core import BrokerCore
from tests.support.probes import consume, http_get, metadata, produce, taken_port


@pytest.fixture
def temporary(tmp_path, monkeypatch):
    """Where a broker without a data directory makes its own."""
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    return tmp_path


def held_resources():
    return set(threading.enumerate()), len(os.listdir("/dev/fd"))  # noqa: PTH208


def run_python(code):
    command = [sys.executable, "-W", "error", "-c", code]
    result = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout


def test_a_default_broker_serves_and_then_removes_its_directory(temporary):
    with siltmq.Broker() as broker:
        produce(broker, "orders", b"one")
        assert consume(broker, "orders") == [b"one"]
        assert broker.data_dir.parent == temporary
        port = int(broker.bootstrap_servers.rpartition(":")[2])
    assert list(temporary.iterdir()) == []
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", port))


def test_a_broker_restarted_on_its_directory_has_its_messages(tmp_path):
    broker = siltmq.Broker(tmp_path / "with, comma")
    with broker:
        produce(broker, "orders", b"one")
    with broker:
        assert consume(broker, "orders") == [b"one"]
    assert broker.data_dir == tmp_path / "with, comma"


def test_a_relative_directory_is_fixed_when_the_broker_is_made(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    broker = siltmq.Broker(settings={"log.dirs": "data"})
    monkeypatch.chdir("/")
    with broker:
        assert any((tmp_path / "data").iterdir())


def test_two_brokers_in_one_process_share_nothing():
    with siltmq.Broker() as first, siltmq.Broker() as second:
        produce(first, "orders", b"one")
        assert metadata(second.bootstrap_servers).topics == ()


def test_a_blocking_client_works_inside_async_with(temporary):
    async def use():
        async with siltmq.Broker() as broker:
            produce(broker, "orders", b"one")
            return consume(broker, "orders")

    assert asyncio.run(use()) == [b"one"]
    assert list(temporary.iterdir()) == []


def test_a_cancelled_async_start_leaves_nothing_running(temporary):
    async def cancel_start():
        starting = asyncio.create_task(siltmq.Broker().__aenter__())
        await asyncio.sleep(0)
        starting.cancel()
        with pytest.raises(asyncio.CancelledError):
            await starting

    threads = set(threading.enumerate())
    asyncio.run(cancel_start())
    assert set(threading.enumerate()) <= threads
    assert list(temporary.iterdir()) == []


def test_settings_apply_and_variables_do_not(monkeypatch):
    monkeypatch.setenv("SILTMQ_NODE_ID", "5")
    monkeypatch.setenv("SILTMQ_NONSENSE", "5")
    with siltmq.Broker(settings={"broker.rack": "east", "http": "off"}) as broker:
        (node,) = metadata(broker.bootstrap_servers).brokers
        assert (node.node_id, node.rack, broker.http_url) == (1, "east", None)


def test_a_mistyped_setting_raises_at_once():
    with pytest.raises(siltmq.StartupError, match=r"did you mean num\.partitions"):
        siltmq.Broker(settings={"num.partition": 1})


def test_a_failure_to_start_raises_in_the_caller_and_the_start_can_be_tried_again(temporary):
    with taken_port() as address:
        broker = siltmq.Broker(settings={"listen": address})
        with pytest.raises(siltmq.StartupError, match="the port is in use"):
            broker.start()
    assert list(temporary.iterdir()) == []
    with broker:
        assert broker.bootstrap_servers == address


def test_a_failure_to_stop_raises_in_the_caller_and_the_directory_still_goes(
    temporary, monkeypatch
):
    close = BrokerCore.close

    async def failing_close(core):
        await close(core)
        raise OSError("injected")

    monkeypatch.setattr(BrokerCore, "close", failing_close)
    with pytest.raises(OSError, match="injected"), siltmq.Broker():
        pass
    assert list(temporary.iterdir()) == []


def test_a_broker_starts_once_stops_any_number_of_times_and_then_has_no_address():
    broker = siltmq.Broker().start()
    with pytest.raises(RuntimeError, match="already running"):
        broker.start()
    broker.stop()
    broker.stop()
    with pytest.raises(RuntimeError, match="not running"):
        _ = broker.bootstrap_servers


def test_no_thread_or_descriptor_outlives_a_broker(tmp_path):
    def use():
        with siltmq.Broker(tmp_path) as broker:
            produce(broker, "orders", b"one")
            http_get(f"{broker.http_url}/metrics")
            with pytest.raises(siltmq.StartupError):
                siltmq.Broker(tmp_path).start()
        with siltmq.Broker():
            pass

    use()  # libuv opens one pipe for the whole process.
    threads, descriptors = held_resources()
    use()
    threads_after, descriptors_after = held_resources()
    assert threads_after <= threads
    assert descriptors_after <= descriptors


def test_signal_handlers_and_loggers_are_left_alone():
    def shared_state():
        loggers = [logging.getLogger(name) for name in ("", "siltmq", "uvicorn.access")]
        return (
            [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)],
            [(each.level, each.propagate, list(each.handlers)) for each in loggers],
        )

    before = shared_state()
    with siltmq.Broker() as broker:
        http_get(f"{broker.http_url}/healthz")
        assert shared_state() == before


def test_a_program_that_forgets_to_stop_its_broker_exits_cleanly():
    directory = run_python("import siltmq; print(siltmq.Broker().start().data_dir, end='')")
    assert not Path(directory).exists()


def test_a_forked_child_that_exits_leaves_its_parents_broker_alone():
    code = """if True:
        import multiprocessing, warnings, siltmq
        warnings.simplefilter("ignore", DeprecationWarning)
        with siltmq.Broker() as broker:
            child = multiprocessing.get_context("fork").Process()
            child.start()
            child.join()
            print(broker.data_dir.exists())
    """
    assert run_python(code) == "True\n"


def test_the_package_and_its_pytest_plugin_import_no_part_of_the_broker():
    modules = run_python("import sys, siltmq._embed.pytest_plugin; print(*sys.modules)").split()
    assert not {"siltmq._config", "siltmq._server", "uvloop"} & set(modules)
