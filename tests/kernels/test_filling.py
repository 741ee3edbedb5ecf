from hypothesis import given
from hypothesis import strategies as st

from siltmq._kernels.filling import Filler
from siltmq._kernels.pieces import select
from siltmq._kernels.spans import verify_span
from siltmq._storage.index.spans import Share
from tests.kernels.small_shard import (
    MOST,
    SHARE,
    entries_of,
    lay_down,
    ledger_of,
    policies_of,
    spans_in,
)
from tests.support.batches import Record, build_batch, parse_batches

START = 1 << 63
ARRIVAL_MS = 77


def group(items, continues):
    groups = []
    for item in items:
        if groups and continues(groups[-1], item):
            groups[-1].append(item)
        else:
            groups.append([item])
    return groups


def joined(spans):
    return spans[0]._replace(
        last_offset=spans[-1].last_offset,
        newest_ms=max((span.newest_ms for span in spans), key=abs),
        size=sum(span.size for span in spans),
    )


def model(live, interval, clean_offset):
    """The shares and spans of a file, from a span for each of its batches."""

    def continues_share(share, span):
        is_next = (span.queue, span.base_offset) == (share[-1].queue, share[-1].last_offset + 1)
        return is_next and not share[0].base_offset < clean_offset <= span.base_offset

    def continues_span(some, span):
        stamps = span.newest_ms, some[0].newest_ms
        is_close = (stamps[0] < 0) == (stamps[1] < 0) and abs(stamps[0] - stamps[1]) < 1000
        return is_close and span.epoch == some[0].epoch and joined([*some, span]).size <= interval

    shares, spans, position = [], [], START
    for batches in group(live, continues_share):
        own = []
        for some in group(batches, continues_span):
            own.append(joined(some)._replace(position=position))
            position += own[-1].size
        times, whole = [abs(span.newest_ms) for span in own], joined(own)
        duration_s = min(2**32 - 1, -((min(times) - max(times)) // 1000))
        shares.append(Share(*whole._replace(newest_ms=max(times))[:6], duration_s, MOST))
        spans += own
    return shares, spans


@given(
    shapes=st.lists(
        st.tuples(
            st.integers(1, 2),
            st.integers(1, 3),
            st.sampled_from([0, 0, 0, 0, 5]),
            st.sampled_from([0, 0, 0, 1]),
            st.sampled_from([-(2**63), -1, 0, 1, 999, 1000, 5000, MOST]),
        ),
        max_size=20,
    ),
    origin=st.sampled_from([0, 2**62]),
    first=st.integers(0, 4),
    clean=st.integers(0, 9),
    interval=st.sampled_from([0, 160, 4096]),
    step_bytes=st.sampled_from([0, 300, 10_000]),
)
def test_a_file_holds_the_live_batches_with_their_spans_and_shares(
    shapes, origin, first, clean, interval, step_bytes
):
    ends, batches = {1: origin, 2: origin}, []
    for queue, count, elsewhere, epoch, time_ms in shapes:
        ends[queue] += elsewhere  # offsets that lie in another file
        records = [Record(b"v", timestamp=time_ms)] * count
        batches.append((queue, build_batch(records, base_offset=ends[queue], leader_epoch=epoch)))
        ends[queue] += count
    log, given_spans = lay_down(batches, ARRIVAL_MS)
    ledger = ledger_of(dict.fromkeys(ends, (origin + first, MOST, origin + clean)))
    policies, filler, data = policies_of(interval_bytes=interval), Filler(START, 2), b""
    loans = []  # a view that is still about must not stop it from growing
    for _, pieces in select(entries_of(given_spans), ledger, policies, step_bytes, False):
        pieces.find_in(log)
        loans.append(filler.copy(pieces, None))
        data += loans[-1]
    rest, shares, spans = filler.finish()
    data += rest

    live = [span for span in given_spans if span.last_offset >= origin + first]
    assert data == b"".join(log[span.position : span.position + span.size] for span in live)
    found = [Share(*fields) for fields in SHARE.iter_unpack(shares)], spans_in(spans)
    assert found == model(live, interval, origin + clean)
    for span in found[1]:
        content = data[span.position - START :][: span.size]
        assert verify_span(entries_of([span]), content)
        assert parse_batches(content)[-1].last_offset == span.last_offset
