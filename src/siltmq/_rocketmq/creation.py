"""Topics that are made because a RocketMQ client uses them."""

from siltmq._broker.access.caller import Caller
from siltmq._broker.core import BrokerCore
from siltmq._broker.topics.topic import Topic
from siltmq._config import Settings
from siltmq._rocketmq import rights

# RocketMQ's own: what its clients ask for, and the most that its broker gives them.
_USUAL_QUEUES = 4
_MOST_QUEUES = 8


def most_new_queues(settings: Settings) -> int:
    """A classic client sends to so many queues of a new topic, or as many as it asks for."""
    return settings.num_partitions if "num.partitions" in settings.given else _MOST_QUEUES


async def auto_create(
    core: BrokerCore, caller: Caller, name: str, asked_queues: int = _USUAL_QUEUES
) -> Topic:
    """The topic of this name, made if the settings and the rights allow it. Raises RefusedError."""
    if topic := core.topics.get(name):
        return topic
    if core.settings.auto_create_topics_enable:
        rights.require_creation(caller, name)
    if "num.partitions" in core.settings.given:
        return await core.topics.auto_create(name)
    queues = min(asked_queues, _MOST_QUEUES) if asked_queues > 0 else _USUAL_QUEUES
    return await core.topics.auto_create(name, queues)
