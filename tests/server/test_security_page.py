"""Runs the commands of docs/security.md in order, and restarts the broker where it says to."""

import json
import re
import shlex
import subprocess
from pathlib import Path

from tests.support import programs
from tests.support.ports import free_port
from tests.support.process import DIE_WITH_PARENT, SILTMQ, clean_environment

PAGE = (Path(__file__).parents[2] / "docs/security.md").read_text()
SERVE = "siltmq serve --config siltmq.toml\n"
PRELUDE = """
set -euo pipefail
siltmq() {{ {siltmq} "$@"; }}
curl() {{ {curl} -sS --noproxy '*' --fail-with-body "$@"; }}
kcat() {{ {kcat} "$@"; }}
stop() {{ if [ -n "${{broker:-}}" ]; then kill $broker; wait $broker; fi; }}
restart() {{
    stop; : > broker.log
    {tied} {siltmq} serve --config siltmq.toml --listen 127.0.0.1:9092 --http 127.0.0.1:9080 \\
        2>> broker.log &
    broker=$!
    until grep -q 'is ready' broker.log; do kill -0 $broker; sleep 0.05; done
}}
trap 'stop; cat broker.log >&2' EXIT
"""


def test_the_page_takes_a_broker_from_open_to_locked_down(tmp_path):
    script = PRELUDE.format(
        siltmq=shlex.join(SILTMQ),
        tied=shlex.join(DIE_WITH_PARENT),
        curl=programs.require(programs.curl),
        kcat=programs.require(programs.kcat),
    )
    for block in re.findall(r"^```sh\n(.*?)^```", PAGE, re.MULTILINE | re.DOTALL):
        script += block.replace(SERVE, "restart\n") + "restart\n" * (">> siltmq.toml" in block)
    messages = "--cacert ca.pem https://localhost:9080/api/v1/topics/orders/messages"
    script += f'curl -u "ann:$ANN_PASSWORD" {messages} > found.json\n'
    script += f"(curl {messages} || true) > refused.json\n"
    ports = {usual: str(free_port()) for usual in ("9092", "9080", "9876", "8081")}
    script = re.sub(f"(?<=:)({'|'.join(ports)})", lambda match: ports[match[1]], script)

    command, variables = [*DIE_WITH_PARENT, "bash", "-c", script], clean_environment()
    done = subprocess.run(
        command, cwd=tmp_path, env=variables, input="", capture_output=True, text=True, timeout=170
    )
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr
    found = json.loads((tmp_path / "found.json").read_text())["messages"]
    assert [each["value"] for each in found] == ["hello"]
    assert "log in with" in (tmp_path / "refused.json").read_text()
