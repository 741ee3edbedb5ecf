"""A program that was written against a release keeps working, so interface.txt only grows."""

import pkgutil

import pytest

import siltmq
from tests.compatibility import interface


@pytest.fixture(scope="module")
def offered():
    return interface.offered()


@pytest.fixture
def promised():
    return set(interface.PROMISED.read_text().splitlines())


def test_all_that_was_promised_is_still_offered(offered, promised):
    assert sorted(promised - offered) == []


def test_all_that_is_offered_is_promised(offered, promised):
    assert sorted(offered - promised) == [], "run python -m tests.compatibility.interface"


def test_every_module_is_private():
    names = [module.name for module in pkgutil.iter_modules(siltmq.__path__)]
    assert "_broker" in names
    assert [name for name in names if not name.startswith("_")] == []


def test_the_package_shows_only_what_it_exports():
    assert [name for name in dir(siltmq) if not name.startswith("_")] == ["Broker", "StartupError"]
