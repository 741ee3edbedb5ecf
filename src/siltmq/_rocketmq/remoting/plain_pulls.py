"""Answers the pulls that repeat an earlier one of the same step, but for their queues and offsets.

A consumer with a backlog sends hundreds at once. Nothing can change within a step, so the rights,
the topic and the filter of the first hold for the rest. Any other takes the usual way.
"""

from time import perf_counter

from siltmq._errors import RefusedError
from siltmq._kernels.pull_wire import found_head, read_pull
from siltmq._kernels.stopwatch import PhaseTimes, Stopwatch
from siltmq._rocketmq.callers import Callers, Signer
from siltmq._rocketmq.remoting.dispatch import name_of
from siltmq._rocketmq.remoting.replies import Replies
from siltmq._rocketmq.remoting.requests.pull import Pull
from siltmq._rocketmq.remoting.wire.frames import MAX_HEADER_BYTES, VERSION
from siltmq._rocketmq.remoting.wire.signatures import ACCESS_KEY, is_signed
from siltmq._serving.link import Link


class PlainPulls:
    def __init__(
        self, link: Link, callers: Callers, replies: Replies, request_times: dict[str, PhaseTimes]
    ) -> None:
        self._link = link
        self._callers = callers
        self._replies = replies
        self._request_times = request_times
        self._answered: dict[bytes, tuple[Pull, Signer | None, PhaseTimes]] = {}
        """By their terms."""

    def note_answered(self, frame: memoryview, pull: Pull) -> None:
        """It was let in, and has been answered at once."""
        key_id = pull.request.fields.get(ACCESS_KEY, "")
        login = self._callers.login_of(key_id if self._callers.heeds(key_id) else "")
        if login and (read := read_pull(frame, 0, MAX_HEADER_BYTES)):
            times = self._request_times[name_of(pull.request.code)]
            self._answered[read[1]] = pull, login.signer, times

    def end_step(self) -> None:
        self._answered.clear()

    def answer(self, unread: memoryview) -> int:
        """As many as can be at once. Returns how many bytes they took."""
        link, done = self._link, 0
        while self._answered and link.may_start(began_s := perf_counter()):
            if not (read := read_pull(unread, done, MAX_HEADER_BYTES)):
                break
            end, terms, signed, opaque, is_binary, numbers = read
            if not (known := self._answered.get(terms)):
                break
            pull, signer, times = known
            if signer and not (signed and is_signed(signer, *signed)):
                break
            try:
                pull.aim(*numbers)
            except RefusedError:
                break
            if not (excerpt := pull.read_at_hand()):
                break
            body, next_offset = pull.deliver(excerpt)
            offsets = next_offset, excerpt.start_offset, excerpt.end_offset
            self._replies.queue([found_head(opaque, is_binary, VERSION, *offsets, len(body)), body])
            Stopwatch(link.ready_s, began_s).stop(times)
            done = end
        return done
