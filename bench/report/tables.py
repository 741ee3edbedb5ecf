"""The rows as Markdown."""

from collections.abc import Sequence

from bench.report.rows import Row, Spread
from bench.targets import is_higher_better

Table = list[list[str]]  # with its headings

_CORE_COLUMNS = {
    "loop, user": ("ours", "loop_user"),
    "loop, system": ("ours", "loop_system"),
    "siltmq": ("ours", "broker_busy"),
    "its client": ("ours", "client_busy"),
    "the peer": ("theirs", "broker_busy"),
    "the peer's client": ("theirs", "client_busy"),
    "JIT": ("theirs", "compiling"),
}


def results(rows: Sequence[Row]) -> Table:
    return [
        ["workload", "peer", "metric", "siltmq", "the peer", "ratio", "target"],
        *(
            [
                *row.key,
                _with_spread(row.ours),
                _with_spread(row.theirs),
                "" if row.ratio is None else figure(row.ratio),
                _verdict(row),
            ]
            for row in rows
        ),
    ]


def cores(rows: Sequence[Row]) -> Table:
    table = [["workload", "peer", *_CORE_COLUMNS]]
    for row in rows:
        shares = [row.shares.get(side, {}).get(name) for side, name in _CORE_COLUMNS.values()]
        if any(shares):
            cells = ("" if share is None else f"{share:.0%}" for share in shares)
            table.append([row.key.workload, row.key.peer, *cells])
    return table


def markdown(table: Table) -> str:
    headings, *body = (f"| {' | '.join(cells)} |" for cells in table)
    return "\n".join([headings, "|---" * len(table[0]) + "|", *body])


def aligned(table: Table) -> str:
    """For a terminal."""
    plain = [[cell.replace("**", "") for cell in cells] for cells in table]
    widths = [max(map(len, column)) for column in zip(*plain, strict=True)]
    return "\n".join("  ".join(map(str.ljust, cells, widths)).rstrip() for cells in plain)


def figure(value: float) -> str:
    """To three digits, which is more than the noise allows."""
    rounded = float(f"{value:.3g}")
    if rounded >= 10**6:
        return f"{rounded / 10**6:g}M"
    return f"{rounded / 1000:g}k" if rounded >= 10_000 else f"{rounded:,g}"


def _with_spread(spread: Spread | None) -> str:
    if spread is None:
        return ""
    ends = f" ({figure(spread.low)} to {figure(spread.high)})" if spread.low < spread.high else ""
    return figure(spread.median) + ends


def _verdict(row: Row) -> str:
    if row.ratio is None:
        return ""
    if row.target is None:
        return "**loss**" if row.is_head_to_head and not row.reaches(1) else ""
    bound = f"{'≥' if is_higher_better(row.key.metric) else '≤'} {row.target:g}"
    if not row.reaches(row.target):
        return f"{bound} **missed**"
    return f"{bound} met" + (", **loss**" if row.is_head_to_head and not row.reaches(1) else "")
