"""A string that names a topic, a group or a transactional id must be declared as a `Name`."""

from dataclasses import dataclass
from typing import Annotated

import pytest

from siltmq._kafka.codec import Name, Since, decode, encode, encode_name
from siltmq._kafka.codec.shapes import Array, Record, Text
from tests.kafka.codec.declared import MESSAGES

PLAIN_EVERYWHERE = """
    acknowledge_error_message assignor_name client_host client_id client_software_name
    client_software_version cluster_id committed_metadata configuration_keys documentation
    entity_name entity_type error_message feature group_instance_id group_state group_type host
    host_filter instance_id leader log_dir match mechanism mechanisms member_id metadata path
    principal principal_filter protocol_data protocol_name protocol_type rack rack_id reason
    server_assignor state_filters states_filter subscribed_topic_regex transaction_state
    transactional_id_pattern types_filter unknown_state_filters user value
"""
PLAIN_BY_API = {
    "AlterClientQuotas": "Change.key",
    "AlterConfigs": "Config.name",
    "AlterUserScramCredentials": "Deletion.name Upsertion.name",
    "ApiVersions": "Finalized.name Supported.name",
    "CreateTopics": "Config.name Override.name",
    "DescribeClientQuotas": "Value.key",
    "DescribeConfigs": "Config.name Synonym.name",
    "DescribeQuorum": "Listener.name RequestTopic.topic_name ResponseTopic.topic_name",
    "DescribeUserScramCredentials": "UserName.name",
    "IncrementalAlterConfigs": "Config.name",
    "JoinGroup": "Protocol.name",
    # A rule belongs to a tenant, and has that tenant's spelling.
    "CreateAcls": "Binding.resource_name",
    "DeleteAcls": "Deleted.resource_name Filter.resource_name_filter",
    "DescribeAcls": "Described.resource_name Filter.resource_name_filter",
}


def plain_strings(shape, place=""):
    match shape:
        case Text(is_name=False):
            yield place
        case Array(element):
            yield from plain_strings(element, place)
        case Record(cls, fields, tagged=tagged):
            for name, field in (*fields.items(), *((each.name, each.shape) for each in tagged)):
                yield from plain_strings(field, f"{cls.__name__}.{name}")


def test_every_string_is_a_name_or_is_listed_as_plain():
    found, everywhere = {}, PLAIN_EVERYWHERE.split()
    for message in MESSAGES:
        for place in plain_strings(message.values[0].shape):
            if place.partition(".")[2] not in everywhere:
                found.setdefault(message.id.partition("-")[0], set()).add(place)
    assert found == {api: set(places.split()) for api, places in PLAIN_BY_API.items()}


@dataclass
class Message:
    one: Name
    optional: Annotated[Name | None, Since(0)]
    many: list[Name]
    text: str


@pytest.mark.parametrize("flexible", [False, True])
@pytest.mark.parametrize(
    ("tenant", "sent", "known"),
    [
        ("default", "x", "x"),
        ("default", "@acme:x", "@:@acme:x"),
        ("acme", "x", "@acme:x"),
        ("acme", "", "@acme:"),
        ("acme", "@evil:x", "@acme:@evil:x"),
    ],
)
def test_a_name_is_qualified_inside_and_the_clients_on_the_wire(tenant, sent, known, flexible):
    message = Message(known, known, [known], sent)
    wire = encode(message, 0, flexible)
    assert wire.count(encode_name(known, flexible)) >= 4
    assert decode(Message, memoryview(wire), 0, flexible, tenant) == message
