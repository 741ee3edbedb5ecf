import logging

import pytest

from tests.rocketmq.security.premises import OWNER, Premises, every_right, unique
from tests.support import access

SETTINGS = access.LOCKED | {"half.first.check.ms": 600_000, "half.check.interval.ms": 100}
SETTINGS |= {"half.max.checks": 1000, "rocketmq.delay.levels": "100ms"}


@pytest.fixture(scope="package")
def site(tmp_path_factory):
    with Premises(tmp_path_factory.mktemp("locked"), SETTINGS) as site:
        site.run(access.make_key, access.ADMIN)
        site.add_user(OWNER)
        site.add_user("clerk", acls=[])
        site.add_user("rival", "other", every_right("rival"))
        site.add_user("native", "default", every_right("native"))
        yield site


@pytest.fixture(autouse=True)
def _broker_logs_no_error_and_no_secret(caplog):
    yield
    records = [each for each in caplog.get_records("call") if each.name.startswith(("silt", "asy"))]
    assert not [each for each in records if each.levelno >= logging.ERROR]
    assert not [each for each in records if "password-of" in each.getMessage()]


@pytest.fixture
def user(site):
    """A new one, with full rights in the owner's tenant."""
    return site.add_user(unique("user"))


@pytest.fixture
def topic(site):
    return site.create_topic(unique("topic"))
