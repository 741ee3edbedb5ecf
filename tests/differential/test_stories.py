"""Seeded stories, told to siltmq and to Apache Kafka. `make differential` runs them.

DIFFERENTIAL_SEEDS=7 or 100-199 picks the seeds.
"""

import os
from itertools import count

import pytest

from tests.differential import brokers
from tests.differential.blanks import Blanks
from tests.differential.classic_groups import ClassicGroups
from tests.differential.consumer_groups import ConsumerGroups
from tests.differential.messages import Messages
from tests.differential.security import Security
from tests.differential.share_groups import ShareGroups
from tests.differential.topics import Topics
from tests.differential.transactions import Transactions
from tests.differential.twins import DisagreementError, PartedError, Tally, Twins, served_versions

STORIES = Blanks, Messages, Transactions, ClassicGroups, ConsumerGroups, ShareGroups, Topics
STORIES += (Security,)
_story_numbers = count()

pytestmark = pytest.mark.long


def seeds():
    first, _, last = os.environ.get("DIFFERENTIAL_SEEDS", "0-39").partition("-")
    return range(int(first), int(last or first) + 1)


def tell(kind, seed, siltmq, kafka, tally):
    """Returns None, or the report of how the story failed."""
    addresses = siltmq.bootstrap_servers, kafka.bootstrap_servers
    twins = Twins(*addresses, f"s{next(_story_numbers)}-", tally)
    story = kind(twins, served_versions(siltmq.bootstrap_servers), seed)
    tally.stories += 1
    try:
        story.tell()
    except PartedError:
        tally.parted += 1
    except (DisagreementError, TimeoutError) as error:
        again = f"DIFFERENTIAL_SEEDS={seed} make differential ARGS='-k {kind.__name__}'"
        verdict = f"{kind.__name__}, seed {seed}: {error}"
        return "\n".join([verdict, "", *twins.history, "", verdict, f"To repeat it: {again}"])
    finally:
        story.clean_up()
        twins.close()
    return None


@pytest.mark.parametrize("seed", seeds())
@pytest.mark.parametrize("kind", STORIES)
def test_siltmq_answers_as_kafka_does(kind, seed, siltmq, tally, request):
    kafka = request.getfixturevalue("kafka_with_rules" if kind in (Blanks, Security) else "kafka")
    if report := tell(kind, seed, siltmq, kafka, tally):
        pytest.fail(report, pytrace=False)


@pytest.mark.parametrize(
    ("kind", "setting", "code"),
    [
        (Messages, {"message.max.bytes": 90}, "message_too_large"),
        (Transactions, {"transaction.max.timeout.ms": 900_001}, "invalid_transaction_timeout"),
        (ClassicGroups, {"group.min.session.timeout.ms": 5999}, "invalid_session_timeout"),
        (ConsumerGroups, {"offset.metadata.max.bytes": 5000}, "offset_metadata_too_large"),
        (ShareGroups, {"group.share.max.share.sessions": 1}, "share_session_limit_reached"),
        (Topics, {"delete.topic.enable": False}, "topic_deletion_disabled"),
    ],
)
def test_a_siltmq_that_is_set_up_otherwise_is_found_out(kind, setting, code, kafka, tmp_path):
    with brokers.siltmq(tmp_path, setting) as siltmq:
        reports = (tell(kind, seed, siltmq, kafka, Tally()) for seed in range(40))
        lines = next(filter(None, reports)).splitlines()
    assert lines[0].startswith(f"{kind.__name__}, seed ")
    ours, theirs = lines[1].split(", Kafka ")
    assert (code in ours) != (code in theirs)
    assert any(line.startswith("main: create_topics v7") for line in lines)
