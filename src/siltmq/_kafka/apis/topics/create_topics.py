"""CreateTopics."""

from dataclasses import dataclass
from functools import cache, partial
from typing import Annotated
from uuid import UUID

from siltmq._broker.access.caller import Operation
from siltmq._broker.access.setting_rights import check_new_topic
from siltmq._broker.topics.service import Draft, Topics
from siltmq._broker.topics.topic import Assignments, Topic, TopicProfile, check_name, existing_topic
from siltmq._config import SettingView, describe_topic, normalize_topic_overrides
from siltmq._errors import ErrorCode, RefusedError, reason_for_client
from siltmq._kafka import rights
from siltmq._kafka.api import Context, api
from siltmq._kafka.codec import (
    NO_UUID,
    Encoded,
    Int8,
    Int16,
    Int32,
    Name,
    Shared,
    Since,
    Tag,
    encode,
)
from siltmq._kafka.long_array import LongArray
from siltmq._kafka.outcomes import run_together
from siltmq._kafka.rights import Rule, on_topic

_CREATE_TOPIC = on_topic(Operation.CREATE)
_DESCRIBE_CONFIGS_TOPIC = on_topic(Operation.DESCRIBE_CONFIGS)
_READ_SOURCE = on_topic(Operation.READ)
_FLEXIBLE_FROM = 5
_UNSET = -1

# A topic's settings take some 700 bytes, so a huge request's reply would pass what clients read.
_MAX_TOPICS_WITH_CONFIGS = 10_000


@dataclass(slots=True, kw_only=True)
class Assignment:
    partition_index: Int32
    broker_ids: list[Int32]


@dataclass(slots=True, kw_only=True)
class Override:
    name: str
    value: str | None


@dataclass(slots=True, kw_only=True)
class NewTopic:
    name: Name
    num_partitions: Int32
    replication_factor: Int16
    assignments: list[Assignment]
    configs: list[Override]


@dataclass(slots=True, kw_only=True)
class Request:
    topics: list[NewTopic]
    timeout_ms: Int32
    validate_only: bool


@dataclass(slots=True, kw_only=True)
class Config:
    name: str
    value: str | None
    read_only: bool
    config_source: Int8
    is_sensitive: bool = False


@dataclass(slots=True, kw_only=True)
class Result:
    name: Name
    topic_id: Annotated[UUID, Since(7)] = NO_UUID
    error_code: ErrorCode = ErrorCode.NONE
    error_message: str | None = None
    num_partitions: Annotated[Int32, Since(5)] = _UNSET
    replication_factor: Annotated[Int16, Since(5)] = _UNSET
    configs: Annotated[list[Config] | Shared[Config] | None, Since(5)] = None
    topic_config_error_code: Annotated[ErrorCode, Since(5), Tag(0)] = ErrorCode.NONE


@dataclass(slots=True, kw_only=True)
class Response:
    throttle_time_ms: Int32 = 0
    topics: list[Result] | Encoded


@api(
    19,
    "CreateTopics",
    versions=(2, 7),
    flexible_from=_FLEXIBLE_FROM,
    request=Request,
    response=Response,
    rule=Rule(each=[_CREATE_TOPIC, _DESCRIBE_CONFIGS_TOPIC, _READ_SOURCE]),
    in_pieces=True,
)
async def create_topics(context: Context, request: Request, version: int) -> Response:
    broker, caller = context.broker, context.caller
    with_configs = len(request.topics) <= _MAX_TOPICS_WITH_CONFIGS

    @cache
    def configs(profile: TopicProfile) -> Shared[Config]:
        views = describe_topic(broker.settings, profile.overrides)
        return Shared([_config(view) for view in views])

    def prepare(new: NewTopic) -> Draft:
        rights.require_or_on_cluster(caller, _CREATE_TOPIC, new.name)
        try:
            draft = _draft(new)
        except RefusedError:
            _check_what_kafka_checks_first(broker.topics, new)
            raise
        check_new_topic(caller, draft.overrides)
        return draft

    default_factor = broker.nodes.default_factor()

    def created(new: NewTopic, topic: Topic) -> Result:
        if not rights.may(caller, _DESCRIBE_CONFIGS_TOPIC, topic.name):
            code = ErrorCode.TOPIC_AUTHORIZATION_FAILED
            return Result(name=topic.name, topic_id=topic.id, topic_config_error_code=code)
        factor = len(new.assignments[0].broker_ids) if new.assignments else new.replication_factor
        return Result(
            name=topic.name,
            topic_id=topic.id,
            num_partitions=topic.partition_count,
            replication_factor=default_factor if factor == _UNSET else factor,
            configs=configs(topic.profile) if with_configs else None,
        )

    create = partial(broker.topics.create_many, validate_only=request.validate_only)
    outcomes = run_together(request.topics, prepare, create, subject=lambda new: new.name)
    topics = LongArray()
    async for new, outcome in outcomes:
        result = created(new, outcome) if isinstance(outcome, Topic) else _refused(new, outcome)
        if not request.validate_only:
            rights.record_outcome(caller, "create topic", new.name, outcome)
        topics.add(encode(result, version, version >= _FLEXIBLE_FROM))
    return Response(topics=topics.finish())


def _draft(new: NewTopic) -> Draft:
    assignments = _assignments(new) if new.assignments else ()
    count = len(assignments) or _given(new.num_partitions)
    return Draft(new.name, count, _given(new.replication_factor), _overrides(new), assignments)


def _check_what_kafka_checks_first(topics: Topics, new: NewTopic) -> None:
    check_name(new.name)
    if topics.get(new.name):
        raise existing_topic(new.name)
    normalize_topic_overrides(_overrides(new))


def _given(number: int) -> int | None:
    return None if number == _UNSET else number


def _assignments(new: NewTopic) -> Assignments:
    if (new.num_partitions, new.replication_factor) != (_UNSET, _UNSET):
        raise RefusedError(
            ErrorCode.INVALID_REQUEST,
            "give either assignments, or a partition count and a replication factor",
        )
    indexes = sorted(assignment.partition_index for assignment in new.assignments)
    if indexes != list(range(len(indexes))):
        raise RefusedError(
            ErrorCode.INVALID_REPLICA_ASSIGNMENT,
            "assignments must number the partitions from 0, with no gap or repeat",
        )
    in_order = sorted(new.assignments, key=lambda assignment: assignment.partition_index)
    return tuple(tuple(assignment.broker_ids) for assignment in in_order)


def _overrides(new: NewTopic) -> dict[str, str]:
    overrides = {}
    for config in new.configs:
        if config.value is None:
            raise RefusedError(ErrorCode.INVALID_CONFIG, f"{config.name} needs a value")
        overrides[config.name] = config.value
    return overrides


def _config(view: SettingView) -> Config:
    return Config(
        name=view.name, value=view.value, read_only=view.read_only, config_source=view.source
    )


def _refused(new: NewTopic, error: RefusedError) -> Result:
    return Result(name=new.name, error_code=error.code, error_message=reason_for_client(error))


API = create_topics
