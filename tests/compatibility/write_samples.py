"""Writes the samples of the present format: `python -m tests.compatibility.write_samples`.

Those of a released format are never written again. A new format gets its own beside them.
"""

import json
import shutil
import subprocess
import tarfile
from datetime import UTC, datetime
from pathlib import Path

from siltmq._storage.files.envelope import FORMAT_VERSION
from tests.compatibility import story
from tests.compatibility.inspection import HALVES, inspect
from tests.compatibility.sample_site import SAMPLES, Site
from tests.support.group_requests import committed
from tests.support.observation import eventually
from tests.support.process import SILTMQ
from tests.support.rest import Api
from tests.support.wire import WireClient

# A manifest holds the paths of its tiers, so this one stays in the sample.
_SCRATCH = Path("/tmp/siltmq-sample")
_START = datetime(2026, 1, 1, tzinfo=UTC)


def write_sample(kind):
    target = SAMPLES / f"format-{FORMAT_VERSION}-{kind}.tar.xz"
    if target.exists():
        raise SystemExit(f"{target} exists. Remove it only if its format was never released.")
    _SCRATCH.mkdir()
    try:
        site = Site(_SCRATCH / "sample", is_cluster=kind == "cluster")
        site.directory.mkdir()
        site.set_time(int(_START.timestamp()) * 1000)
        (site.directory / "secrets.key").write_text("5a" * 32 + "\n")
        with site:
            _tell_the_story(site)
            if kind == "cluster":
                site.save_etcd()
        SAMPLES.mkdir(exist_ok=True)
        with tarfile.open(target, "w:xz") as archive:
            archive.add(site.directory, site.directory.name)
    finally:
        shutil.rmtree(_SCRATCH)


def _tell_the_story(site):
    """It ends with a kill, so the second half of the state is only in the logs' tails."""
    site.broker.settings["tier.cold.after.ms"] = "15d"
    site.broker.restart()
    story.fill_the_tiers(site)
    story.leave_an_idle_producer(site)
    site.let_pass(milliseconds=199)
    known = {HALVES[0]: story.make_state(site, HALVES[0])}

    # The tail also gets new objects, a producer's expiry, and the parking of a half message.
    objects = story.count_files(site, "cold")
    site.broker.settings["tier.cold.after.ms"] = "10d"
    site.broker.restart()
    site.let_pass(milliseconds=2)
    story.wait_for_files(site, "cold", objects)
    eventually(lambda: Api(site.broker).get(f"topics/{HALVES[0]}-held/half")["totals"]["parked"])
    known[HALVES[1]] = story.make_state(site, HALVES[1])
    _wait_for_offsets(site)
    server = "--server", site.broker.http_url
    _run(site, "backup", "create", "backup.tar", *server)
    source = "-b", site.broker.bootstrap_servers, "-t", "orders", "--from=start", "--until=end"
    _run(site, "traffic", "record", "orders.cap", *source)
    known["capture"] = json.loads(_run(site, "traffic", "show", "orders.cap", "--json"))
    known["seen"] = inspect(site.broker)
    (site.directory / "known.json").write_text(json.dumps(known, indent=1))


def _wait_for_offsets(site):
    """A work queue stores its group's offset a moment after the acknowledgements."""
    with WireClient(site.broker.bootstrap_servers) as client:
        for half in HALVES:
            eventually(lambda h=half: committed(client, f"{h}-workers")[f"{h}-jobs", 0] == 2)


def _run(site, *arguments):
    return subprocess.check_output([*SILTMQ, *arguments], cwd=site.directory)


if __name__ == "__main__":
    write_sample("node")
    write_sample("cluster")
