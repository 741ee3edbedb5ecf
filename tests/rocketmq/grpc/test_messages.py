"""Our declarations, held to Apache's generated code."""

from enum import IntEnum

import pytest
from google.protobuf import duration_pb2, timestamp_pb2

from siltmq._rocketmq.grpc.dispatch import METHODS
from siltmq._rocketmq.grpc.messages import enums, parts, service
from tests.support import rocketmq_grpc as apache

SERVICE = apache.service.DESCRIPTOR.services_by_name["MessagingService"]
THEIRS = {
    **apache.parts.DESCRIPTOR.message_types_by_name,
    **apache.service.DESCRIPTOR.message_types_by_name,
}
STANDS_FOR = {
    "Time": [duration_pb2.Duration.DESCRIPTOR, timestamp_pb2.Timestamp.DESCRIPTOR],
    "MessageBody": [THEIRS["Message"]],
    "StatusResponse": [method.output_type for method in SERVICE.methods],
}
OURS = {
    name: each.DESCRIPTOR
    for name, each in (vars(parts) | vars(service)).items()
    if hasattr(each, "DESCRIPTOR")
}


def assert_agree(ours, theirs):
    for field in ours.fields:
        other = theirs.fields_by_name[field.name]
        assert (field.number, field.is_repeated) == (other.number, other.is_repeated), field.name
        if (ours.name, field.name) == ("SendMessageRequest", "messages"):
            assert (field.type, other.type) == (field.TYPE_BYTES, field.TYPE_MESSAGE)
            continue
        assert field.type == (field.TYPE_INT32 if other.enum_type else other.type), field.name
        assert field.has_presence == other.has_presence, field.name
        if field.message_type:
            assert_agree(field.message_type, other.message_type)


@pytest.mark.parametrize("name", OURS)
def test_a_message_is_declared_as_apache_declares_it(name):
    assert OURS[name].fields
    for theirs in STANDS_FOR.get(name) or [THEIRS[name]]:
        assert_agree(OURS[name], theirs)


@pytest.mark.parametrize(
    "enum", [e for e in IntEnum.__subclasses__() if e.__module__ == enums.__name__]
)
def test_an_enum_has_apaches_numbers(enum):
    theirs = dict(getattr(apache.parts, enum.__name__).items())
    assert {each.name: each.value for each in enum}.items() <= theirs.items()


def test_every_method_of_the_service_is_answered_and_reads_its_own_request():
    assert METHODS.keys() == set(SERVICE.methods_by_name)
    for name, method in METHODS.items():
        if method.request:
            assert method.request.__name__ == SERVICE.methods_by_name[name].input_type.name
