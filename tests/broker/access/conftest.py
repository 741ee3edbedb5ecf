import logging

import pytest


@pytest.fixture
def caplog(caplog):
    caplog.set_level(logging.DEBUG, "siltmq")
    return caplog
