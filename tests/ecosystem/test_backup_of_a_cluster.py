"""docs/backup.md's steps from one cluster under load to a new one, with real processes."""

import subprocess

import pytest

from tests.http.locked import until
from tests.support.process import SILTMQ, clean_environment
from tests.support.real_cluster import STEADY, RealCluster
from tests.support.rest import Api
from tests.support.transfers import LEDGERS, booked_in, transfers

pytestmark = pytest.mark.long
SETTINGS = STEADY | {"log.segment.bytes": "64KiB"}


def siltmq(*arguments):
    options = {"capture_output": True, "text": True, "timeout": 120, "env": clean_environment()}
    result = subprocess.run([*SILTMQ, *map(str, arguments)], **options)
    assert result.returncode == 0, result.stdout + result.stderr


@pytest.mark.timeout(600)
def test_a_new_cluster_grows_from_the_backup_of_a_busy_one_and_outlives_its_founder(tmp_path):
    archive = tmp_path / "cluster.tar"
    with RealCluster(tmp_path / "old", 3, SETTINGS) as old:
        for name, settings in LEDGERS.items():
            Api(old.nodes[1]).post("topics", name=name, partitions=2, settings=settings)
        assert len({old.wait_for_leader(name, n) for name in LEDGERS for n in range(2)}) > 1
        with transfers(old.bootstrap_servers) as booked:
            until(lambda: len(booked) >= 20)
            before = len(booked)
            siltmq("backup", "create", archive, "--server", old.nodes[3].http_url)
            after = len(booked)

    with RealCluster(tmp_path / "new", 0, SETTINGS) as new:
        new.define(1)
        siltmq("backup", "restore", archive, "--data-dir", new.nodes[1].data_dir)
        siltmq("check", new.nodes[1].data_dir)
        new.start(1)
        new.add(2)
        new.add(3)
        siltmq("cluster", "replicate", 3, "--server", new.nodes[2].http_url)
        siltmq("cluster", "rebalance", "--server", new.nodes[2].http_url)
        new.wait_until_in_sync()
        new.stop(1)
        assert before <= booked_in(new.bootstrap_servers) <= after + 1
