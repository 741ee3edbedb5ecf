"""Internal records that pass their checksums and are wrong all the same."""

import pytest

from siltmq._broker.catalog.state import Catalog
from siltmq._broker.journal import restore
from siltmq._config import Settings
from siltmq._errors import DamageError
from siltmq._records.batch import build_batch
from siltmq._storage.policy import new_policies

COUNTER = build_batch([(b"next/queue", b"1")], 0)
TOPIC = b'["%b",-1,{"extents":[[0,1,[2]]],"flush_mode":"sync","overrides":{}}]' % (32 * b"0")


@pytest.mark.parametrize(
    "batches",
    [
        COUNTER[:30],
        COUNTER[:-3],
        build_batch([(b"next/queue", b"[" * 2000)], 0),
        build_batch([(b"topic/t", TOPIC)], 0),
    ],
    ids=["half a header", "half a record", "deep nesting", "a number out of range"],
)
def test_a_snapshot_that_holds_them_is_damage(batches):
    with pytest.raises(DamageError, match="can't be read"):
        restore(Catalog(Settings.from_mapping({}), new_policies()), bytes(8) + batches)
