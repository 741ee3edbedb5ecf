"""Share groups (KIP-932), whose members lease single records."""

from siltmq._kafka.apis.share_groups import (
    alter_share_group_offsets,
    delete_share_group_offsets,
    describe_share_group_offsets,
    share_acknowledge,
    share_fetch,
    share_group_describe,
    share_group_heartbeat,
)

APIS = (
    share_group_heartbeat.API,
    share_group_describe.API,
    share_fetch.API,
    share_acknowledge.API,
    describe_share_group_offsets.API,
    alter_share_group_offsets.API,
    delete_share_group_offsets.API,
)
