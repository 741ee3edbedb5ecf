import pytest

from siltmq._broker.history import reading


@pytest.fixture(autouse=True)
def resting_loop(monkeypatch):
    """Real processor time means nothing beside virtual time."""
    monkeypatch.setattr(reading, "thread_time", lambda: 0.0)
    monkeypatch.setattr(reading, "thread_denied_time", lambda: 0.0)
