"""Acknowledges, releases, rejects and extends by receipt, on any node."""

from collections.abc import Sequence

from siltmq._broker.access.names import tenant_of
from siltmq._broker.spreading import serve_spread, spread
from siltmq._broker.work.desk import Desk
from siltmq._broker.work.desks import Desks
from siltmq._broker.work.leasing import Leasing, not_leased
from siltmq._broker.work.parts import WorkParts
from siltmq._broker.work.places import WorkPlace, locate, place_of
from siltmq._broker.work.receipts import Receipt
from siltmq._broker.work.rules import MAX_DELAY_MS, MAX_LEASE_MS, MAX_MESSAGES, check_range
from siltmq._broker.work.values import Verdict
from siltmq._errors import ErrorCode, RefusedError, reason_for_client

_MAX_REASON_CHARACTERS = 500


class Settling:
    def __init__(self, parts: WorkParts, desks: Desks, leasing: Leasing) -> None:
        self._parts = parts
        self._desks = desks
        self._leasing = leasing
        serve_spread(parts.leaders, "work settle", self._settle_here)

    async def settle(
        self,
        group: str,
        receipts: Sequence[str],
        verdict: Verdict,
        *,
        delay_ms: int | None = None,
        reason: str = "",
        may_be_done: bool = False,
    ) -> list[RefusedError | None]:
        """One outcome for each receipt. A stale or forged one gets INVALID_RECORD_STATE.

        `delay_ms` is the wait after a release, or from now to the end of a lease that is renewed.
        With `may_be_done`, any receipt succeeds whose message the group is done with.
        """
        check_range("the number of receipts", len(receipts), 0, MAX_MESSAGES)
        if verdict is Verdict.RENEW:
            check_range("a lease in milliseconds", delay_ms, 1, MAX_LEASE_MS)
        check_range("a delay in milliseconds", delay_ms, 0, MAX_DELAY_MS)
        reason = reason[:_MAX_REASON_CHARACTERS].encode(errors="replace").decode()
        return await self._spread(group, receipts, verdict, delay_ms, reason, may_be_done)

    def topic_of(self, group: str, receipt: str) -> str | None:
        """The name of the receipt's topic. None if `settle` would refuse it unseen."""
        try:
            return self._place_of(group, Receipt.parse(receipt)).topic.name
        except RefusedError:
            return None

    async def give_back(self, group: str, receipts: Sequence[str]) -> None:
        """As if they had not been delivered."""
        await self._spread(group, receipts, None, None, "", False)

    async def _spread(
        self, group: str, receipts: Sequence[str], *arguments: object
    ) -> list[RefusedError | None]:
        outcomes, items = dict[str, RefusedError | None](), dict[str, tuple[int, Receipt]]()
        for text in receipts:
            try:
                receipt = Receipt.parse(text)
                items[text] = self._place_of(group, receipt).shard_id, receipt
            except RefusedError as refusal:
                outcomes[text] = refusal
        answers = await spread(
            self._parts.leaders, "work settle", list(items.values()), group, *arguments
        )
        outcomes |= zip(items, answers, strict=True)
        return [outcomes[text] for text in receipts]

    def _place_of(self, group: str, receipt: Receipt) -> WorkPlace:
        """Another tenant's queue is like one that never was."""
        found = self._parts.topics.locate(receipt.queue)
        if found is None or tenant_of(found[0].name) != tenant_of(group):
            raise not_leased()
        return place_of(*found)

    async def _settle_here(
        self,
        receipts: Sequence[tuple[int, int, int]],
        group: str,
        verdict: int | None,
        delay_ms: int | None,
        reason: str,
        may_be_done: bool,
    ) -> list[RefusedError | None]:
        rules, outcomes = self._parts.rules_of(group), list[Desk | RefusedError]()
        desks = dict[int, tuple[Desk, int]]()
        for queue, offset, token in receipts:
            try:
                if queue not in desks:
                    place = locate(self._parts.topics, queue)
                    desks[queue] = self._leasing.holding(group, place, rules)
                desk, now_ms = desks[queue]
                if may_be_done and desk.worklist.first_undone(offset) > offset:
                    outcomes.append(desk)  # what did it may not be committed yet
                    continue
                if not desk.worklist.holds(offset, offset + 1, None, token):
                    raise not_leased()
            except RefusedError as refusal:
                outcomes.append(refusal)
                continue
            if verdict is None:
                desk.worklist.give_back(offset, offset + 1)
            else:
                arguments = Verdict(verdict), now_ms, rules, delay_ms, reason
                desk.worklist.settle(offset, offset + 1, *arguments)
            outcomes.append(desk)
        refused = await self._desks.commit([desk for desk, _ in desks.values()], rules)
        doubts = {desk: _in_doubt(refusal) for desk, refusal in refused.items()}
        return [doubts.get(each) if isinstance(each, Desk) else each for each in outcomes]


def _in_doubt(refusal: RefusedError) -> RefusedError:
    is_moved = refusal.code == ErrorCode.NOT_LEADER_OR_FOLLOWER
    code = ErrorCode.REQUEST_TIMED_OUT if is_moved else refusal.code
    return RefusedError(
        code, f"this may or may not have taken effect: {reason_for_client(refusal)}"
    )
