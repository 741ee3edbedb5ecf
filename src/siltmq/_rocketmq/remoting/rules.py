"""The rights that each request needs, by its header. One that has no rule here is denied.

They are those of Kafka's nearest request. What only a body or a stored message tells is checked
by the handler, as noted.
"""

from collections.abc import Callable

from siltmq._broker.access.caller import Operation, Resource, refusal
from siltmq._rocketmq import names, rights
from siltmq._rocketmq.remoting.wire.codes import RequestCode
from siltmq._rocketmq.remoting.wire.command import Command

Need = Callable[[Command], None]
"""Raises RefusedError or RemotingError."""

READ, WRITE, DESCRIBE = Operation.READ, Operation.WRITE, Operation.DESCRIBE
_ANY_USER: tuple[Need, ...] = ()
_TOPIC_CHANGES = Operation.CREATE, Operation.ALTER, Operation.ALTER_CONFIGS


def _topic(operation: Operation) -> Need:
    return lambda request: rights.require_topic(request.caller, operation, request.topic())


def _group(operation: Operation, field: str = "consumerGroup") -> Need:
    return lambda request: rights.require_group(request.caller, operation, request.group(field))


def _producer_group(operation: Operation) -> Need:
    return lambda request: request.caller.require(
        operation, Resource.TRANSACTIONAL_ID, names.group_of(request.text("producerGroup"))
    )


def _if_named(field: str, need: Need) -> Need:
    return lambda request: need(request) if request.fields.get(field) else None


def _send(request: Command) -> None:
    """A consumer sends its own copy of a message that it could not handle."""
    caller = request.caller
    letter = "topic" if request.code == RequestCode.SEND_MESSAGE else "b"
    wire_topic = request.fields.get(letter) or request.text("topic")
    topic = rights.topic_of(caller, wire_topic)
    if wire_topic.startswith(names.WIRE_RETRY_PREFIX):
        group = rights.group_of(caller, wire_topic.removeprefix(names.WIRE_RETRY_PREFIX))
        rights.require_group(caller, READ, group)
    else:
        rights.require_topic(caller, WRITE, topic)


def _some_change_of_topic(request: Command) -> None:
    caller, topic = request.caller, request.topic()
    if not any(rights.may_use(caller, each, topic) for each in _TOPIC_CHANGES):
        rights.require_creation(caller, topic)


def _settings(request: Command) -> None:
    request.caller.require_on_broker(Operation.DESCRIBE_CONFIGS)


def _figures(request: Command) -> None:
    request.caller.require_admin("see the figures of all tenants")


RULES: dict[int, tuple[Need, ...]] = {
    RequestCode.GET_ROUTEINFO_BY_TOPIC: _ANY_USER,  # Describe, unless it stands for the brokers
    RequestCode.GET_BROKER_CLUSTER_INFO: _ANY_USER,
    RequestCode.GET_ALL_TOPIC_LIST_FROM_NAMESERVER: _ANY_USER,  # lists have what may be described
    RequestCode.GET_TOPICS_BY_CLUSTER: _ANY_USER,
    RequestCode.DELETE_TOPIC_IN_NAMESRV: (_topic(Operation.DELETE),),
    RequestCode.GET_KV_CONFIG: _ANY_USER,  # Describe on the topic that the key names
    RequestCode.PUT_KV_CONFIG: _ANY_USER,  # these two change nothing
    RequestCode.DELETE_KV_CONFIG: _ANY_USER,
    RequestCode.HEART_BEAT: _ANY_USER,  # Read on each group of consumers
    RequestCode.UNREGISTER_CLIENT: (_if_named("consumerGroup", _group(READ)),),
    RequestCode.GET_CONSUMER_LIST_BY_GROUP: (_group(DESCRIBE),),
    RequestCode.CHECK_CLIENT_CONFIG: _ANY_USER,
    RequestCode.SEND_MESSAGE: (_send,),  # and Create, and Write on a half message's group
    RequestCode.SEND_MESSAGE_V2: (_send,),
    RequestCode.SEND_BATCH_MESSAGE: (_send,),
    RequestCode.END_TRANSACTION: (_producer_group(WRITE),),  # and Write on the message's topic
    RequestCode.RECALL_MESSAGE: (_topic(WRITE),),
    RequestCode.PULL_MESSAGE: (_group(READ), _topic(READ)),
    RequestCode.LITE_PULL_MESSAGE: (_group(READ), _topic(READ)),
    RequestCode.QUERY_CONSUMER_OFFSET: (_group(DESCRIBE), _topic(DESCRIBE)),
    RequestCode.UPDATE_CONSUMER_OFFSET: (_group(READ), _topic(READ)),
    RequestCode.SEARCH_OFFSET_BY_TIMESTAMP: (_topic(DESCRIBE),),
    RequestCode.GET_MAX_OFFSET: (_topic(DESCRIBE),),
    RequestCode.GET_MIN_OFFSET: (_topic(DESCRIBE),),
    RequestCode.LOCK_BATCH_MQ: _ANY_USER,  # Read on the group, and on each queue's topic
    RequestCode.UNLOCK_BATCH_MQ: _ANY_USER,
    RequestCode.CONSUMER_SEND_MSG_BACK: (_group(READ, "group"),),  # and Read on the topic
    RequestCode.QUERY_MESSAGE: (_topic(READ),),
    RequestCode.VIEW_MESSAGE_BY_ID: _ANY_USER,  # Read on the message's topic
    RequestCode.GET_BROKER_CONFIG: (_settings,),
    RequestCode.GET_BROKER_RUNTIME_INFO: (_figures,),
    RequestCode.UPDATE_AND_CREATE_TOPIC: (_some_change_of_topic,),  # and each that it makes
    RequestCode.DELETE_TOPIC_IN_BROKER: (_topic(Operation.DELETE),),
    RequestCode.GET_TOPIC_CONFIG: (_topic(DESCRIBE),),
    RequestCode.GET_ALL_TOPIC_CONFIG: _ANY_USER,
    RequestCode.UPDATE_AND_CREATE_SUBSCRIPTIONGROUP: _ANY_USER,  # AlterConfigs on the group
    RequestCode.DELETE_SUBSCRIPTIONGROUP: (_group(Operation.DELETE, "groupName"),),
    RequestCode.GET_SUBSCRIPTIONGROUP_CONFIG: (_group(Operation.DESCRIBE_CONFIGS, "group"),),
    RequestCode.GET_ALL_SUBSCRIPTIONGROUP_CONFIG: _ANY_USER,
    RequestCode.GET_TOPIC_STATS_INFO: (_topic(DESCRIBE),),
    RequestCode.GET_CONSUME_STATS: (_group(DESCRIBE), _if_named("topic", _topic(DESCRIBE))),
    RequestCode.QUERY_TOPIC_CONSUME_BY_WHO: (_topic(DESCRIBE),),
    RequestCode.VIEW_BROKER_STATS_DATA: _ANY_USER,  # Describe on the topic and group of its key
    RequestCode.INVOKE_BROKER_TO_RESET_OFFSET: (_group(READ, "group"), _topic(READ)),
    RequestCode.GET_CONSUMER_CONNECTION_LIST: (_group(DESCRIBE),),
    RequestCode.GET_PRODUCER_CONNECTION_LIST: (_producer_group(DESCRIBE),),
    RequestCode.GET_CONSUMER_RUNNING_INFO: (_group(READ),),
    RequestCode.CONSUME_MESSAGE_DIRECTLY: (_group(READ),),  # and Read on the message's topic
}


def enforce(request: Command) -> None:
    """Raises RefusedError or RemotingError."""
    if (needs := RULES.get(request.code)) is None:
        raise refusal(Resource.CLUSTER)
    for need in needs:
        need(request)
