"""Prepares and examines share groups over the raw protocol."""

from tests.support.admin_requests import config_list, resource
from tests.support.share_requests import FROM_THE_START
from tests.support.wire import WireClient

_GROUP = 32


def configure_group(address, group, settings=None):
    """It starts at the first message."""
    configs = config_list({k: str(v) for k, v in (FROM_THE_START | (settings or {})).items()})
    with WireClient(address) as client:
        resources = [resource(group, _GROUP, configs=configs)]
        (result,) = client.ask("incremental_alter_configs", 1, resources=resources).responses
    assert result.error_code == 0, result


def standing(address, group):
    """The start offset and the lag in each partition. `address` is the coordinator's."""
    with WireClient(address) as client:
        groups = [{"group_id": group, "topics": None}]
        (found,) = client.ask("describe_share_group_offsets", 1, groups=groups).groups
    assert found.error_code == 0, found
    return [(each.start_offset, each.lag) for topic in found.topics for each in topic.partitions]
