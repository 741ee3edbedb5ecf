"""Lays a plan out for people."""

from siltmq._cli.terminal.figures import spell_rate, spell_size, spell_span
from siltmq._cli.terminal.tables import Row, plain_console, print_table
from siltmq._figures import counted
from siltmq._planning import Plan, Tier


def print_plan(plan: Plan) -> None:
    console = plain_console()
    compressed = f", compressed {plan.compression:.3g} to 1," if plan.compression != 1 else ""
    cold = " (one copy once cold)" if plan.tiers[-1].copies != plan.replicas else ""
    on_disk = spell_size(plan.forecast_bytes)
    console.print(
        f"{spell_size(plan.size_bytes)} at {spell_rate(plan.messages_per_s)} a second{compressed}"
        f" is {spell_size(plan.bytes_per_day)} a day.\n"
        f"Kept for {spell_span(plan.retention_ms)} with {counted(plan.replicas, 'replica')}{cold},"
        f" that is {spell_size(plan.retained_bytes)} of messages.\n"
        f"With headers and indexes they take {on_disk} on disk.\n"
        f"Provide {spell_size(plan.recommended_bytes)}: {plan.headroom:g} times those {on_disk}.\n"
    )
    titles = "TIER", "HOLDS", "COPIES", "MESSAGES", "ON DISK", "PROVIDE", "EACH NODE"
    print_table(console, titles, map(_tier, plan.tiers))
    console.print()
    print_table(
        console,
        (f"EACH OF {plan.nodes:,d} NODES" if plan.nodes > 1 else "THE NODE", "NEEDS", ""),
        _node(plan),
    )
    console.print(f"\nGive the topics {counted(plan.partitions, 'partition')} or more.")
    if plan.mean_size_bytes != plan.size_bytes:
        console.print(
            f"At the mix's mean of {spell_size(plan.mean_size_bytes)},"
            f" {spell_size(plan.forecast_bytes_at_mean_size)} would be on disk."
        )
    for note in plan.notes:
        console.print(note, style="yellow")


def _tier(tier: Tier) -> Row:
    sizes = tier.retained_bytes, tier.forecast_bytes, tier.recommended_bytes
    spelled = map(spell_size, (*sizes, tier.recommended_bytes_per_node))
    return (tier.name, spell_span(tier.holds_ms), tier.copies, *spelled), None


def _node(plan: Plan) -> list[Row]:
    def network(bytes_per_s: int) -> tuple[str, str]:
        return f"{spell_size(bytes_per_s)}/s", f"{spell_rate(bytes_per_s * 8 / 1e6)} Mbit/s"

    rows = [
        ("network in", *network(plan.network_in_bytes_per_s_per_node)),
        ("network out", *network(plan.network_out_bytes_per_s_per_node)),
        ("disk writes", f"{spell_size(plan.disk_write_bytes_per_s_per_node)}/s", "with settling"),
        ("page cache", spell_size(plan.hot_window_bytes_per_node), "log.hot.window.bytes"),
        ("cache pool", spell_size(plan.cache_bytes_per_node), "cache.bytes"),
        ("memory", spell_size(plan.memory_bytes_per_node), "with both"),
    ]
    return [(row, None) for row in rows]
