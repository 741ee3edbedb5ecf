"""Writing and reading a partition's messages."""

from siltmq._kafka.apis.messages import (
    delete_records,
    fetch,
    list_offsets,
    offset_for_leader_epoch,
    produce,
)

APIS = (produce.API, fetch.API, list_offsets.API, offset_for_leader_epoch.API, delete_records.API)
