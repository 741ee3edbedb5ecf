"""Cuts a trace down to what its caller may know, in the names of the caller's tenant."""

from siltmq._broker.access.caller import Caller, Operation, Resource
from siltmq._broker.tracing.events import SEVERAL_GROUPS, Step
from siltmq._broker.tracing.journeys import Address, Happening, Journey

_LEFT_OUT = "events of groups or topics that you may not describe are left out"
# Their group is one of producers, spelled as in the message's header.
_OF_HALF_MESSAGES = {Step.PREPARED, Step.CHECKED, Step.PARKED, Step.COMMITTED, Step.ROLLED_BACK}


def shown_to(caller: Caller, journey: Journey, topic: str) -> Journey:
    """`topic` is the caller's name for the one that it has asked about."""
    happenings = [_spelled(caller, each) for each in journey.happenings if _is_seen(caller, each)]
    is_cut = len(happenings) < len(journey.happenings)
    # A dead letter need not have its message's key.
    first_topic = caller.own_name(journey.start.topic)
    is_readable = first_topic is not None and caller.may(
        Operation.READ, Resource.TOPIC, first_topic
    )
    first_seen = next((each.at for each in happenings if each.at), Address(topic, ""))
    return journey._replace(
        start=_address(caller, journey.start) or first_seen,
        key=journey.key if is_readable else None,
        happenings=happenings,
        notes=journey.notes + [_LEFT_OUT] * is_cut,
    )


def _is_seen(caller: Caller, happening: Happening) -> bool:
    at, group, view = happening.at, happening.detail.group, happening.detail.view
    if happening.detail.step in _OF_HALF_MESSAGES:
        group = ""
    return (
        (not at or caller.sees(Resource.TOPIC, at.topic))
        and (not group or caller.sees(Resource.GROUP, group))
        and (not view or caller.sees(Resource.TOPIC, view))
    )


def _spelled(caller: Caller, happening: Happening) -> Happening:
    detail = happening.detail
    if detail.step not in _OF_HALF_MESSAGES:
        detail = detail._replace(group=caller.strip(detail.group), view=caller.strip(detail.view))
    elif not caller.may(Operation.DESCRIBE, Resource.TRANSACTIONAL_ID, detail.group):
        detail = detail._replace(group="")
    may_list_groups = caller.may_all(Operation.DESCRIBE, Resource.GROUP)
    if detail.reason.startswith(SEVERAL_GROUPS) and not may_list_groups:
        detail = detail._replace(reason=SEVERAL_GROUPS)
    at, to = _address(caller, happening.at), _address(caller, happening.to)
    return happening._replace(at=at, to=to, detail=detail)


def _address(caller: Caller, address: Address | None) -> Address | None:
    if address and caller.sees(Resource.TOPIC, address.topic):
        return address._replace(topic=caller.strip(address.topic))
    return None
