import pytest

from tests.support.admin_requests import BROKER, NODE_ID, TOPIC, create_topic

CLIENT_METRICS, GROUP = 16, 32
THE_BROKER, THE_TOPICS = [(BROKER, str(NODE_ID))], [(TOPIC, "orders"), (TOPIC, "payments")]


@pytest.mark.parametrize(
    ("kinds", "expected"),
    [
        ([], THE_BROKER + THE_TOPICS),
        ([TOPIC, TOPIC], THE_TOPICS),
        ([BROKER, GROUP], THE_BROKER),
        ([CLIENT_METRICS], []),
    ],
)
def test_topics_and_brokers_are_listed_by_kind(client, kinds, expected):
    create_topic(client, "orders")
    create_topic(client, "payments")
    reply = client.ask("list_config_resources", 1, resource_types=kinds)
    assert reply.error_code == 0
    assert [(each.resource_type, each.resource_name) for each in reply.config_resources] == expected


def test_the_first_version_lists_only_subscriptions_to_metrics(client):
    create_topic(client)
    reply = client.ask("list_config_resources", 0)
    assert (reply.error_code, reply.config_resources) == (0, ())


def test_an_unknown_kind_is_refused(client):
    reply = client.ask("list_config_resources", 1, resource_types=[TOPIC, 3])
    assert (reply.error_code.name, reply.config_resources) == ("unsupported_version", ())
