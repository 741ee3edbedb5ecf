"""The table of the requests that are served. `rules.py` has the rights that each needs."""

from collections.abc import Awaitable, Callable
from functools import cache
from typing import NamedTuple

from siltmq._rocketmq.remoting.connection import Connection
from siltmq._rocketmq.remoting.requests import (
    held,
    locks,
    name_server,
    offsets,
    queries,
    send_back,
    sessions,
)
from siltmq._rocketmq.remoting.requests.admin import (
    broker,
    clients,
    groups,
    progress,
    resets,
    topics,
)
from siltmq._rocketmq.remoting.wire.codes import RequestCode
from siltmq._rocketmq.remoting.wire.command import Command, Response

Answer = Callable[[Connection, Command], Awaitable[Response]]

_FIRST_OF_VERSION_5 = 413


class Handler(NamedTuple):
    answer: Answer | None = None
    """It may raise RefusedError or RemotingError. A connection's requests start in order.
    Sends and pulls have none, since the channel begins them itself, often many at once."""
    is_poll: bool = False
    """It may wait for long, and is cancelled when its client leaves. Others run to their end."""
    stores: bool = False
    """It is held to the rate of sends."""


def _in_slot(answer: Answer) -> Answer:
    """For requests that hold stored messages in memory."""

    async def answer_in_slot(connection: Connection, request: Command) -> Response:
        async with connection.lookup_slots:
            await connection.drained()
            return await answer(connection, request)

    return answer_in_slot


SEND = Handler(stores=True)
PULL = Handler(is_poll=True)

HANDLERS: dict[int, Handler] = {
    # The name server
    RequestCode.GET_ROUTEINFO_BY_TOPIC: Handler(name_server.get_route),
    RequestCode.GET_BROKER_CLUSTER_INFO: Handler(name_server.get_cluster_info),
    RequestCode.GET_ALL_TOPIC_LIST_FROM_NAMESERVER: Handler(name_server.list_topics),
    RequestCode.GET_TOPICS_BY_CLUSTER: Handler(name_server.list_topics),
    RequestCode.DELETE_TOPIC_IN_NAMESRV: Handler(name_server.forget_route),
    RequestCode.GET_KV_CONFIG: Handler(name_server.get_order),
    RequestCode.PUT_KV_CONFIG: Handler(name_server.change_order),
    RequestCode.DELETE_KV_CONFIG: Handler(name_server.change_order),
    # Sessions
    RequestCode.HEART_BEAT: Handler(sessions.heartbeat),
    RequestCode.UNREGISTER_CLIENT: Handler(sessions.unregister),
    RequestCode.GET_CONSUMER_LIST_BY_GROUP: Handler(sessions.list_members),
    RequestCode.CHECK_CLIENT_CONFIG: Handler(sessions.check_filter),
    # Sending
    RequestCode.SEND_MESSAGE: SEND,
    RequestCode.SEND_MESSAGE_V2: SEND,
    RequestCode.SEND_BATCH_MESSAGE: SEND,
    RequestCode.END_TRANSACTION: Handler(held.end_transaction),
    RequestCode.RECALL_MESSAGE: Handler(held.recall),
    # Consuming
    RequestCode.PULL_MESSAGE: PULL,
    RequestCode.LITE_PULL_MESSAGE: PULL,
    RequestCode.QUERY_CONSUMER_OFFSET: Handler(offsets.query_offset),
    RequestCode.UPDATE_CONSUMER_OFFSET: Handler(offsets.update_offset),
    RequestCode.SEARCH_OFFSET_BY_TIMESTAMP: Handler(offsets.search_offset),
    RequestCode.GET_MAX_OFFSET: Handler(offsets.max_offset),
    RequestCode.GET_MIN_OFFSET: Handler(offsets.min_offset),
    RequestCode.LOCK_BATCH_MQ: Handler(locks.lock),
    RequestCode.UNLOCK_BATCH_MQ: Handler(locks.unlock),
    RequestCode.CONSUMER_SEND_MSG_BACK: Handler(_in_slot(send_back.send_back), stores=True),
    # Queries
    RequestCode.QUERY_MESSAGE: Handler(_in_slot(queries.query_messages)),
    RequestCode.VIEW_MESSAGE_BY_ID: Handler(_in_slot(queries.view_message)),
    # Administration
    RequestCode.GET_BROKER_CONFIG: Handler(broker.get_config),
    RequestCode.GET_BROKER_RUNTIME_INFO: Handler(broker.get_runtime_info),
    RequestCode.UPDATE_AND_CREATE_TOPIC: Handler(topics.update_topic),
    RequestCode.DELETE_TOPIC_IN_BROKER: Handler(topics.delete_topic),
    RequestCode.GET_TOPIC_CONFIG: Handler(topics.get_topic_config),
    RequestCode.GET_ALL_TOPIC_CONFIG: Handler(topics.list_topic_configs),
    RequestCode.UPDATE_AND_CREATE_SUBSCRIPTIONGROUP: Handler(groups.update_group),
    RequestCode.DELETE_SUBSCRIPTIONGROUP: Handler(groups.delete_group),
    RequestCode.GET_SUBSCRIPTIONGROUP_CONFIG: Handler(groups.get_group_config),
    RequestCode.GET_ALL_SUBSCRIPTIONGROUP_CONFIG: Handler(groups.list_group_configs),
    RequestCode.GET_TOPIC_STATS_INFO: Handler(progress.get_topic_stats),
    RequestCode.GET_CONSUME_STATS: Handler(progress.get_consume_stats),
    RequestCode.QUERY_TOPIC_CONSUME_BY_WHO: Handler(progress.get_topic_groups),
    RequestCode.VIEW_BROKER_STATS_DATA: Handler(progress.get_counts),
    RequestCode.INVOKE_BROKER_TO_RESET_OFFSET: Handler(resets.reset_offsets),
    RequestCode.GET_CONSUMER_CONNECTION_LIST: Handler(clients.get_consumers),
    RequestCode.GET_PRODUCER_CONNECTION_LIST: Handler(clients.get_producers),
    RequestCode.GET_CONSUMER_RUNNING_INFO: Handler(clients.get_running_info),
    RequestCode.CONSUME_MESSAGE_DIRECTLY: Handler(_in_slot(clients.consume_directly)),
}


def takes_refusal_for_success(request: Command) -> bool:
    """Then it gets no answer, and its timeout tells it. Go's 2.1.2 would drop the message."""
    return request.code == RequestCode.CONSUMER_SEND_MSG_BACK and request.language == "GO"


def skips_at_refusal(request: Command) -> bool:
    """Then it gets no answer. Java's 4.x takes any error for "no offset", and goes to the end."""
    is_old = request.language != "GO" and request.version < _FIRST_OF_VERSION_5
    return is_old and request.code == RequestCode.QUERY_CONSUMER_OFFSET


@cache
def name_of(code: int) -> str:
    return RequestCode(code).name
