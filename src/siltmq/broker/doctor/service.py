"""`core.doctor`: asks every node for its evidence, and has the rules judge it."""

import asyncio
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from siltmq.broker.access.caller import Caller, Operation
from siltmq.broker.doctor.evidence import NodeEvidence
from siltmq.broker.doctor.machine import OpenFiles, Swap, read_open_files, read_swap
from siltmq.broker.doctor.report import Cause, Report, Skipped
from siltmq.broker.doctor.rules import host
from siltmq.errors import RefusedError

if TYPE_CHECKING:
    from siltmq.broker.core import BrokerCore

_ASK_S = 3.0
_CAUSES = [Cause.FAULT, Cause.OPEN_FILE_LIMIT, Cause.SWAPPINESS]


class Doctor:
    def __init__(self, core: "BrokerCore") -> None:
        self.root = Path("/")
        """Where /proc and /sys are read."""
        self._core = core

    async def examine(self, caller: Caller) -> Report:
        if not caller.may_on_broker(Operation.DESCRIBE):
            reason = "These need Describe on the cluster, in the default tenant."
            return Report(findings=[], checked=[], skipped=[Skipped(causes=_CAUSES, reason=reason)])
        asked = sorted(node.id for node in (*self._core.nodes.alive(), *self._core.nodes.down()))
        answers = await asyncio.gather(*map(self._ask, asked))
        rules = host.faults, host.open_file_limit, host.swappiness
        findings = [found for rule in rules for node in answers if node for found in rule(node)]
        return Report(
            findings=sorted(findings, key=lambda finding: finding.severity),
            checked=list(_CAUSES),
            skipped=[
                Skipped(causes=_CAUSES, node=node, reason=f"Node {node} gave no answer.")
                for node, answer in zip(asked, answers, strict=True)
                if answer is None
            ],
        )

    async def testify(self) -> NodeEvidence:
        core = self._core
        return NodeEvidence(
            core.node_id,
            core.problems(),
            await read_open_files(self.root),
            core.settings.max_open_files,
            core.settings.max_connections,
            read_swap(self.root),
        )

    async def _ask(self, node: int) -> NodeEvidence | None:
        with suppress(RefusedError):
            told = NodeEvidence(*await self._core.leaders.call(node, "doctor", timeout_s=_ASK_S))
            return told._replace(
                open_files=OpenFiles(*told.open_files), swap=told.swap and Swap(*told.swap)
            )
        return None
