"""SeaweedFS as a real S3 server on loopback.

with S3Server(tmp_path) as s3:
    url = s3.new_url()
    BrokerProcess(data_dir, {"tier.cold.url": url}, environment=s3.environment)
"""

import contextlib
import itertools
import json
import os
import re
import shutil
import signal
import socket
import subprocess
import time
import urllib.error
import urllib.request
from pathlib import Path

from tests.support import programs

BUCKET = "siltmq"
ACCESS_KEY = "test-access-key"
SECRET_KEY = "test-secret-key"

_DIE_WITH_PARENT = ("setpriv", "--pdeathsig", "KILL") if shutil.which("setpriv") else ()
_PARTS = ("master", "volume", "filer", "s3")
_PATIENCE_SECONDS = 90
_DIRECTORY_BIT = 1 << 31
_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def environment_for(endpoint):
    """With keys and an endpoint, a client asks no metadata service and no real cloud."""
    return {
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_ACCESS_KEY_ID": ACCESS_KEY,
        "AWS_SECRET_ACCESS_KEY": SECRET_KEY,
        "AWS_REGION": "us-east-1",
    }


def use_only(monkeypatch, environment):
    """Hide the developer's own cloud and proxy variables, from child processes too."""
    for name in list(os.environ):
        if re.fullmatch(r"(AWS|AZURE|GOOGLE)_.*|.*_PROXY", name.upper()):
            monkeypatch.delenv(name)
    for name, value in environment.items():
        monkeypatch.setenv(name, value)


class S3Server:
    def __init__(self, directory, host="127.0.0.1"):
        self._weed = programs.require(programs.seaweedfs)
        self._directory = Path(directory)
        self._prefixes = itertools.count()
        self._has_bucket = False
        # Held open together, so that no two are the same.
        with contextlib.ExitStack() as probes:
            self._ports = {
                option: probes.enter_context(socket.create_server((host, 0))).getsockname()[1]
                for part in _PARTS
                for option in (f"{part}.port", f"{part}.port.grpc")
            }
        self.address = (host, self._ports["s3.port"])
        self.environment = environment_for(f"http://{host}:{self.address[1]}")

    def new_url(self):
        return f"s3://{BUCKET}/test-{next(self._prefixes)}"

    def objects(self, url):
        """Each object's size by its name under `url`, as the server's own file list has them."""
        sizes = {}
        for entry in self._entries(url.removeprefix("s3://")):
            name = entry["FullPath"].rpartition("/")[2]
            if entry["Mode"] & _DIRECTORY_BIT:
                sizes |= {f"{name}/{k}": v for k, v in self.objects(f"{url}/{name}").items()}
            else:
                sizes[name] = entry["FileSize"]
        return sizes

    def unfinished_uploads(self):
        return len(self._entries(f"{BUCKET}/.uploads"))

    def pause(self):
        self._process.send_signal(signal.SIGSTOP)

    def resume(self):
        self._process.send_signal(signal.SIGCONT)

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *exception):
        self.stop()

    def start(self):
        keys = {"accessKey": ACCESS_KEY, "secretKey": SECRET_KEY}
        identity = {"name": "test", "credentials": [keys], "actions": ["Admin"]}
        (self._directory / "s3.json").write_text(json.dumps({"identities": [identity]}))
        options = self._ports | {
            "ip": self.address[0],
            "ip.bind": self.address[0],
            "dir": ".",
            "master.telemetry": "false",
            "master.peers": "none",
            "master.volumeSizeLimitMB": 1024,
            "volume.max": 100,
            "volume.minFreeSpace": "0",
            "filer.localSocket": "filer.sock",
            "s3": "true",
            "s3.config": "s3.json",
            "s3.localSocket": "s3.sock",
            "s3.port.iceberg": 0,
        }
        command = [*_DIE_WITH_PARENT, self._weed, "-logtostderr=true", "server"]
        with (self._directory / "log").open("a") as log:
            self._process = subprocess.Popen(
                [*command, *(f"-{name}={value}" for name, value in options.items())],
                cwd=self._directory,
                env={"HOME": str(self._directory), "PATH": os.environ["PATH"]},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        try:
            self._wait_until_ready()
        except BaseException:
            self.stop()
            raise

    def stop(self):
        self._process.kill()
        self._process.wait()

    def _wait_until_ready(self):
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while self._process.poll() is None and time.monotonic() < deadline:
            with contextlib.suppress(OSError):
                socket.create_connection(self.address).close()
                if not self._has_bucket:
                    self._ask_filer(f"{BUCKET}/", method="POST")
                    self._has_bucket = True
                return
            time.sleep(0.1)
        raise AssertionError(f"SeaweedFS did not start:\n{(self._directory / 'log').read_text()}")

    def _entries(self, path):
        try:
            return json.loads(self._ask_filer(f"{path}/?limit=100000"))["Entries"] or []
        except urllib.error.HTTPError as error:
            error.close()
            if error.code != 404:
                raise
            return []

    def _ask_filer(self, path, method="GET"):
        url = f"http://{self.address[0]}:{self._ports['filer.port']}/buckets/{path}"
        request = urllib.request.Request(url, method=method, headers={"Accept": "application/json"})
        with _DIRECT.open(request, timeout=_PATIENCE_SECONDS) as response:
            return response.read()
