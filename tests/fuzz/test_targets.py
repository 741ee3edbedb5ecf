"""Keeps the targets in step with the code. `make fuzz` is what searches."""

import random

import pytest

from tests.fuzz.targets import TARGETS

MUTATIONS = 12


@pytest.mark.parametrize("name", TARGETS)
def test_a_parser_takes_its_seeds_and_raises_only_its_own_error_at_mutations(name):
    target, rng = TARGETS[name], random.Random(name)
    try:
        seeds = list(target.seeds())
        assert [seed[:80] for seed in seeds if not target.run(seed)] == []
        for _ in range(MUTATIONS):
            target.run(target.mutate(rng, rng.choice(seeds)))
    finally:
        target.finish()
