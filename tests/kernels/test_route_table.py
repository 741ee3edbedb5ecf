import gc
import random
import sys

import pytest

from siltmq._kernels.route import Route
from siltmq._kernels.route_table import RouteTable


def route_of(name, topic_id, *ranges):
    route = Route()
    for queues in ranges:
        route.extend(queues.start, len(queues), [2])
    return route.copy_as(name, topic_id, route.first_queue)


def assert_same(table, model, all_ranges):
    assert (len(table), table.name_bytes) == (len(model), sum(map(len, model)))
    assert table.starting_at("", 10**6) == [model[name] for name in sorted(model)]
    assert [each.name for each in table.starting_at("5", 3)] == sorted(
        name for name in model if name >= "5"
    )[:3]
    places, ranges = {}, []
    for name, route in model.items():
        assert table.get(name) is table.with_id(route.id) is route
        places |= {route.place(n)[1]: (route, n) for n in range(len(route))}
        ranges += [(first, size, route) for first, size, _ in route.extents()]
    assert table.partition_count == len(places)
    assert table.ranges_from(0, 10**6) == sorted(ranges)
    assert all(table.locate(queue) == places.get(queue) for ids in all_ranges for queue in ids)


@pytest.mark.parametrize("seed", range(3))
def test_the_table_agrees_with_a_dictionary_as_it_grows_and_shrinks(seed):
    rng, table, model = random.Random(seed), RouteTable(), {}
    all_ranges = [range(first, first + rng.randint(1, 3)) for first in range(0, 36_000, 3)]
    free = rng.sample(all_ranges, len(all_ranges))
    for adding in (0.9, 0.5, 0.02):
        for _ in range(4000):
            name = str(rng.randrange(1500))
            assert table.get(name) is model.get(name)
            removed = model.pop(name, None)
            assert table.pop(name) is removed
            assert removed is None or table.with_id(removed.id) is table.get(name) is None
            if rng.random() < adding:
                # Ids that begin alike have to be told apart by their ends.
                topic_id = bytes([rng.randrange(4)] * 8) + rng.randbytes(8)
                ranges = [free.pop() for _ in range(rng.randint(1, 2))]
                model[name] = route_of(name, topic_id, *ranges)
                table.add(model[name])
        assert_same(table, model, all_ranges)


def test_routes_that_come_in_order_are_all_found():
    table = RouteTable()
    ranges = [range(n, n + 1) for n in range(1000)]
    model = {f"{n:04}": route_of(f"{n:04}", n.to_bytes(16), ranges[n]) for n in range(1000)}
    for route in model.values():
        table.add(route)
    assert_same(table, model, ranges)
    assert table.locate(-1) is table.locate(2**40) is table.get("\ud800é") is None


@pytest.mark.parametrize(
    ("name", "id_byte", "queues"),
    [("a", 2, range(1)), ("b", 1, range(1)), ("b", 2, range(9, 11)), ("b", 2, range(19, 30))],
)
def test_a_taken_name_id_or_queue_is_refused_and_changes_nothing(name, id_byte, queues):
    table, first = RouteTable(), route_of("a", b"\1" * 16, range(10, 20))
    table.add(first)
    with pytest.raises(ValueError, match="taken"):
        table.add(route_of(name, bytes([id_byte] * 16), range(50, 51), queues))
    assert_same(table, {"a": first}, [range(60)])


def test_routes_are_hidden_from_the_collector_and_released_with_the_table():
    table, route = RouteTable(), route_of("a", bytes(16), range(1), range(5, 6))
    references = sys.getrefcount(route)
    table.add(route)
    table.pop("a")
    assert sys.getrefcount(route) == references
    table.add(route)
    del table
    assert (sys.getrefcount(route), gc.is_tracked(route)) == (references, False)
