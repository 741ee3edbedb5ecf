"""What requests and responses are made of."""

from siltmq._rocketmq.grpc.messages.declaring import Proto, declare, field


@declare
class Time(Proto):
    """A timestamp or a duration, which are alike on the wire."""

    seconds: int = field(1, is_wide=True)
    nanos: int = field(2)


def to_ms(time: Time) -> int:
    return time.seconds * 1000 + time.nanos // 1_000_000


def set_ms(time: Time, ms: int) -> None:
    time.seconds, time.nanos = ms // 1000, ms % 1000 * 1_000_000


def from_ms(ms: int) -> Time:
    set_ms(time := Time(), ms)
    return time


@declare
class Status(Proto):
    code: int = field(1)
    message: str = field(2)


@declare
class Resource(Proto):
    resource_namespace: str = field(1)
    name: str = field(2)


def echo(resource: Resource) -> Resource:
    """With no more than can be repeated throughout a reply. Its name has been checked."""
    return Resource(resource_namespace=resource.resource_namespace[:255], name=resource.name)


@declare
class FilterExpression(Proto):
    type: int = field(1)
    expression: str = field(2)


@declare
class Address(Proto):
    host: str = field(1)
    port: int = field(2)


@declare
class Endpoints(Proto):
    scheme: int = field(1)
    addresses: list[Address] = field(2)


@declare
class Broker(Proto):
    """Its id is absent, which makes it a master."""

    name: str = field(1)
    endpoints: Endpoints = field(3)


@declare
class MessageQueue(Proto):
    topic: Resource = field(1)
    id: int = field(2)
    permission: int = field(3)
    broker: Broker = field(4)
    accept_message_types: list[int] = field(5)


@declare
class Assignment(Proto):
    message_queue: MessageQueue = field(1)


@declare
class Digest(Proto):
    type: int = field(1)
    checksum: str = field(2)


@declare
class DeadLetterQueue(Proto):
    topic: str = field(1)
    message_id: str = field(2)


@declare
class SystemProperties(Proto):
    tag: str = field(1, is_optional=True)
    keys: list[str] = field(2)
    message_id: str = field(3)
    body_digest: Digest = field(4)
    body_encoding: int = field(5)
    message_type: int = field(6)
    born_timestamp: Time = field(7)
    born_host: str = field(8)
    store_timestamp: Time = field(9)
    delivery_timestamp: Time = field(11)
    receipt_handle: str = field(12, is_optional=True)
    queue_id: int = field(13)
    queue_offset: int = field(14, is_wide=True, is_optional=True)
    invisible_duration: Time = field(15)
    delivery_attempt: int = field(16, is_optional=True)
    message_group: str = field(17, is_optional=True)
    trace_context: str = field(18, is_optional=True)
    orphaned_transaction_recovery_duration: Time = field(19)
    dead_letter_queue: DeadLetterQueue = field(20)


@declare
class Message(Proto):
    topic: Resource = field(1)
    user_properties: dict[str, str] = field(2)
    system_properties: SystemProperties = field(3)
    body: bytes = field(4)


@declare
class MessageBody(Proto):
    """A message of which all else stays unparsed."""

    body: bytes = field(4)


@declare
class ExponentialBackoff(Proto):
    initial: Time = field(1)
    max: Time = field(2)
    multiplier: float = field(3)


@declare
class CustomizedBackoff(Proto):
    next: list[Time] = field(1)


@declare
class RetryPolicy(Proto):
    max_attempts: int = field(1)
    exponential_backoff: ExponentialBackoff = field(2)
    customized_backoff: CustomizedBackoff = field(3)


@declare
class Publishing(Proto):
    topics: list[Resource] = field(1)
    max_body_size: int = field(2)
    validate_message_type: bool = field(3)


@declare
class Subscription(Proto):
    group: Resource = field(1)
    fifo: bool = field(3, is_optional=True)
    receive_batch_size: int = field(4, is_optional=True)
    long_polling_timeout: Time = field(5)


@declare
class Metric(Proto):
    on: bool = field(1)


@declare
class Settings(Proto):
    client_type: int = field(1, is_optional=True)
    backoff_policy: RetryPolicy = field(3)
    publishing: Publishing = field(5)
    subscription: Subscription = field(6)
    metric: Metric = field(8)
