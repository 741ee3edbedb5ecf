"""The routes that create and delete topics, and show and change topics' and groups' settings."""

from collections.abc import Mapping
from http import HTTPStatus
from typing import Annotated

from fastapi import APIRouter
from fastapi import Body as InBody
from pydantic import BaseModel, Field, PlainValidator

from siltmq._broker.access.caller import Operation, Resource
from siltmq._broker.access.names import strip
from siltmq._broker.access.setting_rights import (
    check_new_topic,
    guard_group_change,
    guard_topic_change,
)
from siltmq._broker.core import BrokerCore
from siltmq._broker.topics.scoped import delete_own_topic
from siltmq._broker.topics.topic import Change, Topic
from siltmq._config import SettingView, describe_group, describe_topic
from siltmq._http.admission.rules import Calling, needs, needs_login, require_create
from siltmq._http.bodies import Body, RoomyRoute
from siltmq._http.fields import MAX_INT32, Deleted, Text, read_text
from siltmq._http.group_ids import GroupId
from siltmq._http.refusals import REFUSALS

_MAX_SETTINGS = 200


def _read_value(given: object) -> str:
    if isinstance(given, bool):
        return str(given).lower()
    if isinstance(given, int | float):
        return str(given)
    if isinstance(given, str):
        return read_text(given)
    raise ValueError("it must be text, a number, true or false")


Value = Annotated[str, PlainValidator(_read_value, json_schema_input_type=str | float | bool)]
Changes = Annotated[
    dict[Text, Value | None],
    InBody(max_length=_MAX_SETTINGS, description="Null puts a setting back to its default."),
]


class NewTopic(Body):
    name: Text
    partitions: int | None = Field(None, ge=1, le=MAX_INT32)
    replication_factor: int | None = Field(None, ge=1, le=MAX_INT32)
    settings: dict[Text, Value] = Field({}, max_length=_MAX_SETTINGS)


class Settings(BaseModel):
    settings: dict[str, str] = Field(description="Those that are set here.")
    defaults: dict[str, str | None] = Field(description="The values of all others.")


class DescribedTopic(Settings):
    name: str
    partitions: int


def settings_routes(core: BrokerCore) -> APIRouter:
    router = APIRouter(prefix="/api/v1", route_class=RoomyRoute, responses=REFUSALS)

    @router.post("/topics", status_code=HTTPStatus.CREATED)
    @needs_login
    async def create_topic(wanted: NewTopic, caller: Calling) -> DescribedTopic:
        """Create a topic or a view. 409 if the name is taken."""
        require_create(caller, wanted.name)
        check_new_topic(caller, wanted.settings)
        name, sizes = caller.qualify(wanted.name), (wanted.partitions, wanted.replication_factor)
        with caller.act("create topic", wanted.name):
            return described_topic(core, await core.topics.create(name, *sizes, wanted.settings))

    @router.get("/topics/{topic}")
    @needs(Operation.DESCRIBE_CONFIGS, Resource.TOPIC)
    async def show_topic(topic: str, caller: Calling) -> DescribedTopic:
        """A topic's number of partitions, and its settings."""
        return described_topic(core, core.topics.require(caller.qualify(topic)))

    @router.delete("/topics/{topic}")
    @needs(Operation.DELETE, Resource.TOPIC)
    async def delete_topic(topic: str, caller: Calling) -> Deleted:
        """Delete a topic with its messages, or a view. 409 while it has views."""
        await delete_own_topic(core, caller, caller.qualify(topic))
        return Deleted(deleted=topic)

    @router.patch("/topics/{topic}/settings")
    @needs(Operation.ALTER_CONFIGS, Resource.TOPIC)
    async def change_topic_settings(
        topic: str, changes: Changes, caller: Calling
    ) -> DescribedTopic:
        """Change some of a topic's settings, and keep the rest."""
        with caller.act("change topic settings", topic):
            change = guard_topic_change(caller, _change(changes))
            await core.topics.configure(caller.qualify(topic), change)
        return described_topic(core, core.topics.require(caller.qualify(topic)))

    @router.get("/groups/{group}/settings")
    @needs(Operation.DESCRIBE_CONFIGS, Resource.GROUP)
    async def show_group_settings(group: GroupId, caller: Calling) -> Settings:
        """A group's settings. It need not exist."""
        own = core.catalog.group_overrides.get(caller.qualify(group), {})
        defaults = _defaults(describe_group(core.settings, own), own)
        return Settings(settings=dict(own), defaults=defaults)

    @router.patch("/groups/{group}/settings")
    @needs(Operation.ALTER_CONFIGS, Resource.GROUP)
    async def change_group_settings(group: GroupId, changes: Changes, caller: Calling) -> Settings:
        """Change some of a group's settings, and keep the rest. It need not exist yet."""
        with caller.act("change group settings", group):
            change = guard_group_change(caller, _change(changes))
            await core.configure_group(caller.qualify(group), change, False)
        return await show_group_settings(group, caller)

    return router


def described_topic(core: BrokerCore, topic: Topic) -> DescribedTopic:
    own = topic.overrides
    defaults = _defaults(describe_topic(core.settings, own, topic.source.overrides), own)
    return DescribedTopic(
        name=strip(topic.name),
        partitions=topic.partition_count,
        settings=dict(own),
        defaults=defaults,
    )


def _change(changes: Mapping[str, str | None]) -> Change:
    return lambda old: {k: value for k, value in {**old, **changes}.items() if value is not None}


def _defaults(views: list[SettingView], own: Mapping[str, str]) -> dict[str, str | None]:
    return {view.name: view.value for view in views if view.name not in own}
