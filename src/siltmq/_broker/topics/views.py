"""The rules for making, changing and deleting views: topics that show a part of another."""

from collections.abc import Collection, Mapping

from siltmq._broker.access.names import strip
from siltmq._broker.catalog.state import Catalog
from siltmq._broker.topics.topic import VIEW_FILTER, VIEW_SOURCE, Draft, Topic
from siltmq._errors import ErrorCode, RefusedError

# They grow in one commit with their source.
MAX_VIEWS = 1000
_NAMED_VIEWS = 5


def source_for(catalog: Catalog, draft: Draft, name: str, coming: int) -> Topic:
    """The topic that a new view may have as its source, with so many others on their way."""
    if draft.assignments:
        message = "a view lies wherever its source does"
        raise RefusedError(ErrorCode.INVALID_REPLICA_ASSIGNMENT, message)
    source = catalog.topics.get(name)
    if source is None:
        raise _invalid(f"{VIEW_SOURCE}: topic {strip(name)} does not exist")
    if source.is_view:
        raise _invalid(
            f"{VIEW_SOURCE}: {strip(name)} is a view itself; name its source"
            f" {strip(source.source.name)}, and join the two filters with AND"
        )
    if len(catalog.views.get(name, ())) + coming >= MAX_VIEWS:
        message = f"a topic has at most {MAX_VIEWS:,} views"
        raise RefusedError(ErrorCode.POLICY_VIOLATION, message)
    return source


def check_overrides(overrides: Mapping[str, str]) -> None:
    """Of any topic."""
    if not overrides.get(VIEW_SOURCE):
        if overrides.get(VIEW_FILTER):
            raise _invalid(f"{VIEW_FILTER} needs {VIEW_SOURCE}, which is set at creation")
    elif others := overrides.keys() - {VIEW_SOURCE, VIEW_FILTER}:
        raise _invalid(f"a view stores nothing; set {min(others)} on its source")


def changed_overrides(topic: Topic, overrides: Mapping[str, str]) -> Mapping[str, str]:
    """A view keeps its source even if a client that replaces all settings leaves it out."""
    source = topic.settings.view_source or ""
    if overrides.get(VIEW_SOURCE, source) != source:
        raise _invalid(f"{VIEW_SOURCE} is fixed when a topic is created")
    overrides = {**overrides, VIEW_SOURCE: source} if source else overrides
    check_overrides(overrides)
    return overrides


def refusal_to_delete(catalog: Catalog, name: str, doomed: Collection[str]) -> RefusedError | None:
    """Its views have readers and offsets of their own, which whoever deletes it may not know of."""
    views = sorted(map(strip, catalog.views.get(name, set()).difference(doomed)))
    if not views:
        return None
    more = f" and {len(views) - _NAMED_VIEWS} more" if len(views) > _NAMED_VIEWS else ""
    message = f"delete the views of {strip(name)} first: {', '.join(views[:_NAMED_VIEWS])}{more}"
    return RefusedError(ErrorCode.POLICY_VIOLATION, message)


def _invalid(message: str) -> RefusedError:
    return RefusedError(ErrorCode.INVALID_CONFIG, message)
