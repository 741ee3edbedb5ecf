"""All that a broker holds, as its clients see it."""

from tests.support.admin_requests import overrides
from tests.support.batches import parse_batches, parse_records
from tests.support.data_requests import EARLIEST, fetch, list_offset
from tests.support.group_requests import committed
from tests.support.rest import Api
from tests.support.wire import WireClient

HALVES = "snapshot", "tail"
"""The story makes its state twice: before the last snapshot, and after it."""

_ROUTES = (
    "topics/orders/messages?key=order-1",
    "topics/orders/messages?key=cold",
    "topics/{}-held/delayed",
    "topics/{}-held/half",
    "topics/{}-held/half?state=parked",
    "topics/{}-jobs/traces?key=dead",
    "groups/{}-classic/members",
    "groups/{}-consumer/members",
    "groups/{}-workers",
    "groups/{}-workers/settings",
    "groups/{}-workers/dead-letters",
    "users/{}-ann",
    "tenants/{}",
)
# These say what the broker has done since its start.
_PASSING_FIELDS = {"usage", "notes"}


def inspect(broker):
    """As JSON would hold it."""
    paths = sorted({route.format(half) for route in _ROUTES for half in HALVES})
    seen = {path: _lasting(Api(broker).get(path)) for path in paths}
    with WireClient(broker.bootstrap_servers) as client:
        return seen | {
            "topics": sorted(_topics(client), key=lambda topic: topic["name"]),
            "groups": sorted(_groups(client, Api(broker))),
            "transactions": sorted(
                [each.transactional_id, each.producer_id, each.transaction_state]
                for each in client.ask("list_transactions", 0).transaction_states
            ),
            "quotas": sorted(
                [each.entity[0].entity_name, each.values[0].key, each.values[0].value]
                for each in client.ask("describe_client_quotas", 1).entries
            ),
        }


def as_known(value, known):
    """Without the fields that a later release has added to its replies."""
    if isinstance(value, dict) and isinstance(known, dict):
        return {key: as_known(value[key], known[key]) for key in value if key in known}
    if isinstance(value, list) and isinstance(known, list) and len(value) == len(known):
        return [as_known(*pair) for pair in zip(value, known, strict=True)]
    return value


def _lasting(value):
    if isinstance(value, dict):
        return {key: _lasting(each) for key, each in value.items() if key not in _PASSING_FIELDS}
    return [_lasting(each) for each in value] if isinstance(value, list) else value


def _topics(client):
    for topic in client.ask("metadata", 12, topics=None).topics:
        settings = overrides(client, topic.name)
        # Reading a traced topic would add to its traces.
        is_read = not topic.is_internal and "trace.enable" not in settings
        indexes = range(len(topic.partitions) if is_read else 0)
        yield {
            "name": topic.name,
            "id": str(topic.topic_id),
            "settings": sorted(map(list, settings.items())),
            "partitions": [_partition(client, topic.name, index) for index in indexes],
        }


def _partition(client, topic, index):
    offset = start = list_offset(client, EARLIEST, topic, index).offset
    stable = fetch(client, start, topic, index, isolation_level=1)
    records = []
    while offset < stable.high_watermark:
        answer = fetch(client, offset, topic, index)
        assert not answer.error_code, (topic, index, offset, answer.error_code)
        records += [
            f"{each.offset} {each.timestamp} {each.key} {each.value} {each.headers}"
            for each in parse_records(answer.records)
        ]
        for batch in parse_batches(answer.records):
            offset = batch.last_offset + 1
    aborted = [[each.producer_id, each.first_offset] for each in stable.aborted_transactions or ()]
    return {
        "offsets": [start, stable.last_stable_offset, stable.high_watermark],
        "aborted": aborted,
        "records": records,
    }


def _groups(client, api):
    for group in client.ask("list_groups", 5).groups:
        offsets = sorted([*place, n] for place, n in committed(client, group.group_id).items())
        members = api.get(f"groups/{group.group_id}/members")["members"]
        yield [group.group_id, group.group_type, [each["id"] for each in members], offsets]
