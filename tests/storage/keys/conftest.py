import pytest


@pytest.fixture
def small_tables(monkeypatch):
    """So that a few hundred keys make runs, and merges of them."""
    monkeypatch.setattr("siltmq._storage.keys.index.TABLE_ENTRIES", 16)
