"""The routes that create a topic, and show and change the settings of topics and groups."""

from collections.abc import Mapping
from http import HTTPStatus
from typing import Annotated

from fastapi import APIRouter
from fastapi import Body as InBody
from pydantic import BaseModel, Field, PlainValidator

from siltmq.broker.core import BrokerCore
from siltmq.broker.topic import Change, Topic
from siltmq.config import SettingView, describe_group, describe_topic
from siltmq.http.bodies import Body, RoomyRoute
from siltmq.http.fields import MAX_INT32, Text, read_text
from siltmq.http.group_ids import GroupId
from siltmq.http.refusals import REFUSALS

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

    def described(topic: Topic) -> DescribedTopic:
        own = topic.overrides
        defaults = _defaults(describe_topic(core.settings, own, topic.source.overrides), own)
        return DescribedTopic(
            name=topic.name, partitions=topic.partition_count, settings=dict(own), defaults=defaults
        )

    @router.post("/topics", status_code=HTTPStatus.CREATED)
    async def create_topic(wanted: NewTopic) -> DescribedTopic:
        """Create a topic or a view. 409 if the name is taken."""
        sizes = wanted.partitions, wanted.replication_factor
        return described(await core.topics.create(wanted.name, *sizes, wanted.settings))

    @router.get("/topics/{topic}")
    async def show_topic(topic: str) -> DescribedTopic:
        """A topic's number of partitions, and its settings."""
        return described(core.topics.require(topic))

    @router.patch("/topics/{topic}/settings")
    async def change_topic_settings(topic: str, changes: Changes) -> DescribedTopic:
        """Change some of a topic's settings, and keep the rest."""
        await core.topics.configure(topic, _change(changes))
        return described(core.topics.require(topic))

    @router.get("/groups/{group}/settings")
    async def show_group_settings(group: GroupId) -> Settings:
        """A group's settings. It need not exist."""
        own = core.catalog.group_overrides.get(group, {})
        defaults = _defaults(describe_group(core.settings, own), own)
        return Settings(settings=dict(own), defaults=defaults)

    @router.patch("/groups/{group}/settings")
    async def change_group_settings(group: GroupId, changes: Changes) -> Settings:
        """Change some of a group's settings, and keep the rest. It need not exist yet."""
        await core.configure_group(group, _change(changes), False)
        return await show_group_settings(group)

    return router


def _change(changes: Mapping[str, str | None]) -> Change:
    return lambda old: {k: value for k, value in {**old, **changes}.items() if value is not None}


def _defaults(views: list[SettingView], own: Mapping[str, str]) -> dict[str, str | None]:
    return {view.name: view.value for view in views if view.name not in own}
