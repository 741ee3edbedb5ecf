"""Disks that are too slow or too small, and reads that have to go to them."""

from collections.abc import Iterator

from siltmq._broker.doctor.evidence import WINDOW_S, Disk, NodeEvidence, Step
from siltmq._broker.doctor.figures import counted, duration, percent, size
from siltmq._broker.doctor.report import Cause, Finding
from siltmq._broker.doctor.rules.spells import Spell, bad_spell, latest_work, median_s, spread

SLOW_FSYNC_S = 0.05
"""A spinning disk with time to spare takes 10 to 20 ms."""
LEAST_FSYNCS = 3
LEAST_SYNCING_S = 2.0
ALWAYS_SYNCING = 0.8
"""The share of the time from which a disk is saturated although no producer waits for it."""

LEAST_COLD_BYTES = 16_000_000
COLD_SHARE = 0.25
LEAST_COLD_WAIT_S = 1.0
SLOW_COLD_READ_S = 0.02

LOW_ROOM = 0.1
LOW_ROOM_BYTES = 2_000_000_000
"""Both must hold: a tenth of a large disk is plenty."""
BURSTS_OF_ROOM = 3
"""The disk is named if so many times the window's writes would fill it."""
WARNING_DAYS = 3
CRITICAL_DAYS = 0.25
LEAST_OBSERVED_S = 600
"""A forecast from less than this would take a trial load for the rule."""
_DAY_S = 86_400


def saturated_disk(node: NodeEvidence) -> Iterator[Finding]:
    """By the broker's own fsyncs. A device that others keep busy is no reason by itself."""
    evidence = []
    if spell := _slow_syncing(node):
        fsync, produce = spell.times(lambda s: s.fsync), spell.times(lambda s: s.produce)
        evidence.append(f"{counted(fsync.samples, 'fsync')} took {spread(fsync)}, {spell.when}.")
        if produce.samples:
            evidence.append(
                f"Producers waited {spread(produce)} for each answer, and wrote"
                f" {size(spell.per_s(lambda s: s.bytes_in))}/s."
            )
        evidence += _devices(spell)
    if node.braking_bytes is not None:
        evidence.append(
            f"{size(node.braking_bytes)} wait to settle, which is more than"
            " settle.max.backlog.bytes allows, so producers are being slowed."
        )
    if evidence:
        yield Finding(
            cause=Cause.SATURATED_DISK,
            severity="warning",
            node=node.node,
            summary=f"The disk of node {node.node} can't keep up with its writes.",
            evidence=evidence,
            remedy="Move other programs off the disk, use a faster one, or add one with another"
            " `--data-dir`, which new partitions then share. Have producers compress"
            " (compression.type=zstd). If a topic may lose half a second in a power cut, create it"
            " with flush.mode=async, so that its producers don't wait for fsyncs.",
        )


def _slow_syncing(node: NodeEvidence) -> Spell | None:
    def has_work(step: Step) -> bool:
        return step.fsync.samples >= LEAST_FSYNCS or step.fsync.total_s >= step.duration_s / 4 > 0

    spell = bad_spell(node.steps, has_work, lambda step: median_s(step.fsync) >= SLOW_FSYNC_S)
    if spell is None:
        return None
    fsync, produce = spell.times(lambda s: s.fsync), spell.times(lambda s: s.produce)
    is_long = fsync.samples >= LEAST_FSYNCS and fsync.total_s >= LEAST_SYNCING_S
    is_felt = median_s(produce) >= SLOW_FSYNC_S or fsync.total_s >= (
        ALWAYS_SYNCING * spell.duration_s
    )
    return spell if is_long and is_felt else None


def _devices(spell: Spell) -> list[str]:
    devices = (device for step in spell.steps for device in step.devices)
    busiest = {each.directory: each for each in sorted(devices, key=lambda d: d.utilisation)}
    return [
        f"The device of {each.directory} was up to {percent(each.utilisation)} busy, with all"
        f" programs' work, and then took {duration(each.latency_s)} for an operation."
        for each in busiest.values()
    ]


def cold_reads(node: NodeEvidence) -> Iterator[Finding]:
    spell = latest_work(node.steps, lambda step: step.bytes_out > 0)
    spell = Spell([step for step in spell.steps if step.cold_reads.samples])
    cold_bytes = spell.total(lambda s: s.cold_read_bytes)
    sent_bytes = spell.total(lambda s: s.bytes_out)
    reads, fetch = spell.times(lambda s: s.cold_reads), spell.times(lambda s: s.fetch)
    is_much = min(cold_bytes, sent_bytes) >= LEAST_COLD_BYTES
    is_slow = median_s(reads) >= SLOW_COLD_READ_S and fetch.total_s >= LEAST_COLD_WAIT_S
    if not (is_much or is_slow) or cold_bytes < COLD_SHARE * sent_bytes:
        return
    setup = node.setup
    later = " and ".join(f"tier.{tier}.after.ms" for tier in setup.tiers)
    yield Finding(
        cause=Cause.COLD_READS,
        severity="warning",
        node=node.node,
        summary=f"Consumers on node {node.node} read old messages, which are no longer in memory.",
        evidence=[
            f"To send {size(sent_bytes)}, it read {size(cold_bytes)} from"
            f" {'its disks and tiers' if setup.tiers else 'disk'}, {spell.when}.",
            f"{counted(reads.samples, 'such read')} took {spread(reads)}, and fetches took"
            f" {spread(fetch)}.",
            f"Memory holds the newest {size(setup.hot_window_bytes)} of the logs"
            f" (log.hot.window.bytes), and {size(setup.cache_bytes)} of the rest (cache.bytes).",
            *_devices(spell),
        ],
        remedy="A replay ends by itself; `siltmq group list` shows who is behind. If consumers"
        " always trail so far, raise log.hot.window.bytes beyond their lag. If several read the"
        " same old messages, raise cache.bytes."
        + (f" To keep them on the faster tier for longer, raise {later}." if later else ""),
    )


def disk_filling(node: NodeEvidence) -> Iterator[Finding]:
    for disk in node.disks:
        days = disk.days_until_full if disk.observed_s >= LEAST_OBSERVED_S else None
        is_low = disk.room_bytes < min(LOW_ROOM * disk.total_bytes, LOW_ROOM_BYTES)
        is_rushed = BURSTS_OF_ROOM * disk.lately_taken_bytes > disk.room_bytes
        is_due = days is not None and days <= WARNING_DAYS
        if not (disk.is_full or is_low or is_rushed or is_due):
            continue
        is_urgent = disk.is_full or is_rushed or (days is not None and days <= CRITICAL_DAYS)
        state = "is full" if disk.is_full else "is about to fill"
        yield Finding(
            cause=Cause.DISK_FILLING,
            severity="critical" if is_urgent else "warning",
            node=node.node,
            summary=f"The disk of {disk.directory} on node {node.node} {state}.",
            evidence=list(_room_of(disk, days)),
            remedy="Find the largest topics with `siltmq topic list --order largest`, and lower"
            " their retention.ms or retention.bytes, or delete some. Or add a disk with another"
            " `--data-dir`, or move old data away with tier.warm.dir or tier.cold.url."
            " `siltmq plan` says how much room a load needs.",
        )


def _room_of(disk: Disk, days: float | None) -> Iterator[str]:
    yield (
        f"Of {size(disk.total_bytes)}, the broker's messages take {size(disk.own_bytes)}, and"
        f" {size(disk.room_bytes)} are left for more."
    )
    if disk.lately_taken_bytes:
        yield f"It has grown by {size(disk.lately_taken_bytes)} within {duration(WINDOW_S)}."
    if days and disk.growth_bytes_per_day:
        yield (
            f"At {size(disk.growth_bytes_per_day)} a day it is full in {duration(days * _DAY_S)},"
            " before retention frees enough."
        )
