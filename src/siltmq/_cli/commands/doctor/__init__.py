"""`siltmq doctor`."""

import json
from collections.abc import Mapping
from enum import StrEnum
from typing import Annotated, Any

from typer import Exit, Option

from siltmq._cli.client.options import AsJson, Target, targeted
from siltmq._cli.client.remote import asking
from siltmq._cli.status import Status


class Gravity(StrEnum):
    WARNING = "warning"
    CRITICAL = "critical"
    NEVER = "never"


@targeted
def doctor(
    fail_on: Annotated[
        Gravity,
        Option(case_sensitive=False, help="The least severity that makes the exit status 1."),
    ] = Gravity.WARNING,
    as_json: AsJson = False,
    *,
    target: Target,
) -> None:
    """Say why a broker or cluster is slow, with the evidence and a remedy.

    It exits 0 without a finding, 1 with one, and 2 if it could not ask.

    Example: siltmq doctor --fail-on critical --json
    """
    from siltmq._cli.commands.doctor.view import print_report, waiting

    with asking(target, "findings") as remote:
        with waiting():
            report = remote.get("doctor")
        has_failed = any(_fails(finding, fail_on) for finding in report["findings"])
        if as_json:
            print(json.dumps(report))
        else:
            print_report(report)
    if has_failed:
        raise Exit(Status.DAMAGE)


def _fails(finding: Mapping[str, Any], least: Gravity) -> bool:
    return least in (Gravity.WARNING, finding["severity"])
