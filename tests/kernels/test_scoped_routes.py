import random
from types import SimpleNamespace

import pytest

from siltmq._broker.access.names import prefix_of, qualify, split
from siltmq._kernels.route import FORBIDDEN, Route
from siltmq._kernels.route_table import RouteTable
from siltmq._kernels.scoped_routes import ScopedRoutes

TENANTS = "default", "a", "ab"
TOPICS = "x", "y", "_own", "a"
NAMES = *TOPICS, "", "@a:x", "@:x"


def new_route(name, number):
    route = Route()
    route.extend(number, 1, [0])
    return route.copy_as(name, number.to_bytes(16), number)


@pytest.mark.parametrize("max_remembered", [1, 99])
@pytest.mark.parametrize("tenant", TENANTS)
def test_it_answers_as_the_table_and_the_rules_do_at_that_moment(tenant, max_remembered):
    rng, table, denied = random.Random(tenant), RouteTable(), set()
    rules = SimpleNamespace(generation=0)

    def judge(name):
        return None if name in denied else qualify(tenant, name)

    def allows_all():
        return denied <= ({"_own"} if tenant == "default" else set())

    routes = ScopedRoutes(table, prefix_of(tenant), rules, allows_all, judge, max_remembered)
    for number in range(1, 600):
        if rng.random() < 0.2:
            denied = set(rng.sample(NAMES, rng.randrange(3)))
            rules.generation += 1
        changed = qualify(rng.choice(TENANTS), rng.choice(TOPICS))
        if not table.pop(changed):
            table.add(new_route(changed, number))
        for name in NAMES:
            assert routes.qualified(name) == judge(name)
            assert routes.get(name) is (FORBIDDEN if name in denied else table.get(judge(name)))
        for route in table.starting_at("", 99):
            owner, name = split(route.name)
            expected = None if owner != tenant else FORBIDDEN if name in denied else route
            assert routes.with_id(route.id) is expected
        assert routes.with_id(bytes(16)) is None


def test_a_yes_is_remembered_only_for_a_topic_that_exists():
    table, asked = RouteTable(), []
    table.add(new_route("x", 1))
    rules = SimpleNamespace(generation=0)
    routes = ScopedRoutes(table, "", rules, bool, lambda name: asked.append(name) or name, 9)
    for name in "xyxy":
        routes.get(name)
    assert asked == ["x", "y", "y"]
