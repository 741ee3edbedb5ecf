"""Real etcd, of one member or more, on loopback.

with EtcdServer(tmp_path / "etcd") as etcd:
    BrokerProcess(data_dir, etcd.settings)
"""

import base64
import contextlib
import json
import os
import shutil
import signal
import socket
import ssl
import subprocess
import time
import urllib.request
from pathlib import Path

from tests.support import programs

USER = "siltmq"
PASSWORD = "test-etcd-password"
PREFIX = "/siltmq/"

_ROOT = {"name": "root", "password": "test-root-password"}
_DIE_WITH_PARENT = ("setpriv", "--pdeathsig", "KILL") if shutil.which("setpriv") else ()
_PATIENCE_SECONDS = 60
_READY = b"ready to serve client requests"


def encoded(text):
    return base64.b64encode(text.encode()).decode()


class EtcdServer:
    """A method that takes a `member`, counted from 0, acts on all members without one.

    `tls` serves HTTPS, and demands a client certificate. `login` turns auth on, and lets USER
    read and write under PREFIX. `flags` are etcd's own, as in {"max-request-bytes": 4096}.
    `command_prefix` must exec its command, as `nsenter --net=...` does. Only `login`, `ask`,
    `compact` and `leader` need the test's own process to reach `host`.
    """

    def __init__(
        self,
        directory,
        members=1,
        *,
        tls=False,
        login=False,
        flags=None,
        host="127.0.0.1",
        command_prefix=(),
    ):
        self._command = [*command_prefix, *_DIE_WITH_PARENT, programs.require(programs.etcd)]
        self._directory = Path(directory)
        self._directory.mkdir(parents=True, exist_ok=True)
        self._flags = dict(flags or {})
        self._host = host
        self._login = login
        self._processes = {}
        self._tls = None
        # Held open together, so that no two are the same.
        with contextlib.ExitStack() as probes:
            ports = [
                probes.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1]
                for _ in range(2 * members)
            ]
        self.urls = [f"{'https' if tls else 'http'}://{host}:{port}" for port in ports[:members]]
        self._peer_urls = [f"http://{host}:{port}" for port in ports[members:]]
        self.url = ",".join(self.urls)
        self.settings = {"etcd": self.url}
        if login:
            self.settings |= {"etcd.user": USER, "etcd.password": PASSWORD}
        if tls:
            self._use_tls()

    def __enter__(self):
        try:
            self.start()
            if self._login:
                self.turn_auth_on()
        except BaseException:
            self.stop()
            raise
        return self

    def __exit__(self, *exception):
        self.stop()

    def start(self, member=None):
        """Waits until it serves, for which most members must be running."""
        stopped = [each for each in self._chosen(member) if each not in self._processes]
        for each in stopped:
            self._launch(each)
        for each in stopped:
            self._wait_until_ready(each)

    def stop(self, member=None):
        for each in self._chosen(member):
            if process := self._processes.pop(each, None):
                process.kill()
                process.wait()

    def wipe(self):
        """Stops it, and loses its data."""
        self.stop()
        for member in self._chosen(None):
            shutil.rmtree(self._directory / f"member-{member}")

    def pause(self, member=None):
        for process in self._running(member):
            process.send_signal(signal.SIGSTOP)
            os.waitid(os.P_PID, process.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)

    def resume(self, member=None):
        for process in self._running(member):
            process.send_signal(signal.SIGCONT)

    def compact(self):
        """Forgets all history before the present revision."""
        revision = self.ask("kv/range", {"key": encoded(PREFIX)})["header"]["revision"]
        self.ask("kv/compaction", {"revision": revision, "physical": True})

    def leader(self):
        """The member that leads. All that run must be answering."""
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while time.monotonic() < deadline:
            for member in self._processes:
                status = self.ask("maintenance/status", {}, member)
                if status.get("leader") == status["header"]["member_id"]:
                    return member
            time.sleep(0.02)
        raise AssertionError("etcd elects no leader")

    def ask(self, path, request, member=None):
        """A request to the JSON gateway, as root."""
        url = self.urls[min(self._processes) if member is None else member]
        token = self._post(url, "auth/authenticate", _ROOT)["token"] if self._login else None
        return self._post(url, path, request, token)

    def turn_auth_on(self):
        keys = {"key": encoded(PREFIX), "range_end": encoded(PREFIX[:-1] + "0")}
        for path, request in (
            ("user/add", _ROOT),
            ("role/add", {"name": "root"}),
            ("user/grant", {"user": "root", "role": "root"}),
            ("user/add", {"name": USER, "password": PASSWORD}),
            ("role/add", {"name": USER}),
            ("role/grant", {"name": USER, "perm": {"permType": "READWRITE", **keys}}),
            ("user/grant", {"user": USER, "role": USER}),
            ("enable", {}),
        ):
            self._post(self.urls[0], f"auth/{path}", request)
        self._login = True

    def certificate(self, name, subject):
        """The files of a new certificate and its key. The one named `ca` signs the others."""
        certificate, key = (str(self._directory / f"{name}.{kind}") for kind in ("crt", "key"))
        command = ["openssl", "req", "-x509", "-nodes", "-days", "2", "-subj", subject]
        command += ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256"]
        command += ["-out", certificate, "-keyout", key]
        if name != "ca":
            command += ["-CA", "ca.crt", "-CAkey", "ca.key"]
            command += ["-addext", f"subjectAltName=IP:{self._host}"]
            command += ["-addext", "basicConstraints=CA:FALSE"]
        subprocess.run(command, cwd=self._directory, check=True, capture_output=True)
        return certificate, key

    def _use_tls(self):
        authority, _ = self.certificate("ca", "/CN=test authority")
        server, server_key = self.certificate("server", "/CN=etcd")
        # With auth on, the gateway refuses a client certificate that has a CommonName.
        client, client_key = self.certificate("client", "/O=siltmq")
        self._flags |= {
            "cert-file": server,
            "key-file": server_key,
            "trusted-ca-file": authority,
            "client-cert-auth": "true",
        }
        self.settings |= {
            "etcd.ca.file": authority,
            "etcd.cert.file": client,
            "etcd.key.file": client_key,
        }
        self._tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        self._tls.load_verify_locations(authority)
        self._tls.load_cert_chain(client, client_key)

    def _chosen(self, member):
        return range(len(self.urls)) if member is None else [member]

    def _running(self, member):
        return [self._processes[each] for each in self._chosen(member) if each in self._processes]

    def _launch(self, member):
        flags = {
            "name": f"member-{member}",
            "data-dir": f"member-{member}",
            "listen-client-urls": self.urls[member],
            "advertise-client-urls": self.urls[member],
            "listen-peer-urls": self._peer_urls[member],
            "initial-advertise-peer-urls": self._peer_urls[member],
            "initial-cluster": ",".join(f"member-{n}={u}" for n, u in enumerate(self._peer_urls)),
            "heartbeat-interval": 20,
            "election-timeout": 200,
            "bcrypt-cost": 4,
            "unsafe-no-fsync": "true",
        } | self._flags
        with self._log(member).open("w") as log:
            self._processes[member] = subprocess.Popen(
                [*self._command, *(f"--{name}={value}" for name, value in flags.items())],
                cwd=self._directory,
                # Before 3.5, etcd runs on ARM only if it is told to.
                env={"PATH": os.environ["PATH"], "ETCD_UNSUPPORTED_ARCH": "arm64"},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )

    def _log(self, member):
        return self._directory / f"member-{member}.log"

    def _wait_until_ready(self, member):
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while self._processes[member].poll() is None and time.monotonic() < deadline:
            if _READY in self._log(member).read_bytes():
                return
            time.sleep(0.01)
        raise AssertionError(f"etcd did not start:\n{self._log(member).read_text()}")

    def _post(self, url, path, request, token=None):
        direct = urllib.request.build_opener(
            urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=self._tls)
        )
        headers = {"Accept": "application/json"} | ({"Authorization": token} if token else {})
        post = urllib.request.Request(f"{url}/v3/{path}", json.dumps(request).encode(), headers)
        with direct.open(post, timeout=_PATIENCE_SECONDS) as response:
            return json.load(response)
