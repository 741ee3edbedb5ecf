import pytest


@pytest.mark.parametrize("version", range(1, 4))
def test_security_is_said_to_be_disabled(client, version):
    reply = client.ask("describe_acls", version, resource_type_filter=1, operation=1)
    assert (reply.error_code.name, reply.resources) == ("security_disabled", ())
