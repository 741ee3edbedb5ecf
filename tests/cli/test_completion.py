import os
import shlex
import subprocess

from tests.support.process import SILTMQ, clean_environment


def test_bash_completes_commands_and_only_the_plain_names_of_the_broker(
    command, shared_broker, api, tmp_path
):
    api.post("topics/tab-orders/messages", value="v")
    for group in "tab-billing", "tab-$(date)", "tab-*":
        command(f"group reset '{group}' tab-orders --to start --create-as share")
    (tmp_path / "siltmq").write_text(f'#!/bin/sh\nexec {shlex.join(SILTMQ)} "$@"\n')
    (tmp_path / "siltmq").chmod(0o755)
    script = f"""
        {command("completion bash").out}
        read -r -a registered < <(complete -p siltmq)
        tab() {{
            COMP_WORDS=(siltmq "$@") COMP_CWORD=$#
            "${{registered[-2]}}" siltmq
            echo "${{COMPREPLY[*]}}"
        }}
        tab topic cr
        tab group show tab-
    """
    path = f"{tmp_path}{os.pathsep}{os.environ['PATH']}"
    variables = clean_environment(PATH=path, SILTMQ_SERVER=shared_broker.http_url)
    result = subprocess.run(["bash", "-c", script], env=variables, capture_output=True, timeout=120)
    assert (result.stdout, result.stderr) == (b"create\ntab-billing\n", b"")
