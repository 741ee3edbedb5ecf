import struct

import pytest
from kio.schema.api_versions.v0 import ApiVersionsResponse

from tests.support.wire import deserialize

SOFTWARE = {"client_software_name": "test", "client_software_version": "1.0"}


def table(reply):
    return {each.api_key: (each.min_version, each.max_version) for each in reply.api_keys}


def bare_request(key, version, rest=b""):
    payload = struct.pack(">hhih", key, version, 77, -1) + rest
    return struct.pack(">i", len(payload)) + payload


@pytest.mark.parametrize("version", range(5))
def test_every_version_lists_the_apis_for_messages(client, version):
    reply = client.ask("api_versions", version, **SOFTWARE)
    assert reply.error_code == 0
    expected = {0: (0, 12), 1: (4, 17), 2: (1, 10), 3: (0, 12), 18: (0, 4), 22: (0, 5), 23: (2, 4)}
    assert expected.items() <= table(reply).items()


@pytest.mark.parametrize("version", [3, 4])
def test_the_features_switch_on_the_newer_protocols_for_transactions_and_groups(client, version):
    reply = client.ask("api_versions", version, **SOFTWARE)
    finalized = {each.name: each.max_version_level for each in reply.finalized_features}
    assert finalized == {
        "transaction.version": 2,
        "group.version": 1,
        "share.version": 2,
        "metadata.version": 25,
    }
    assert reply.finalized_features_epoch >= 0
    assert {each.name: each.max_version for each in reply.supported_features} == finalized
    # Java clients before 3.9 fail on a feature that is supported from 0.
    assert all(each.min_version > 0 for each in reply.supported_features)


@pytest.mark.parametrize("field", SOFTWARE)
@pytest.mark.parametrize("text", ["", "my client", "1.0-"])
def test_a_client_must_name_its_software_in_letters_digits_dots_and_dashes(client, field, text):
    reply = client.ask("api_versions", 3, **SOFTWARE | {field: text})
    assert (reply.error_code.name, reply.api_keys) == ("invalid_request", ())


def test_old_librdkafka_finds_the_versions_by_which_it_infers_features(client):
    versions = table(client.ask("api_versions", 0))
    assert [versions[key][0] for key in (0, 10, 11, 12, 13, 14)] == [0] * 6


def test_a_version_that_is_too_new_is_told_in_the_oldest_layout_and_may_ask_again(client):
    client.send_bytes(bare_request(18, 99, b"\xff in a layout yet to be invented"))
    payload = client.receive_frame()
    reply = deserialize(ApiVersionsResponse, payload[4:])
    assert (int.from_bytes(payload[:4]), reply.error_code.name) == (77, "unsupported_version")
    assert table(reply) == table(client.ask("api_versions", 4, **SOFTWARE))


@pytest.mark.parametrize(("key", "version"), [(0, 2), (0, 12), (1, 3), (1, 13), (4, 0), (-1, 0)])
def test_a_key_or_version_that_is_not_served_closes_the_connection(client, key, version):
    client.send_bytes(bare_request(key, version, bytes(64)))
    assert client.was_closed()
