"""The table of the APIs that are served."""

from siltmq._errors import MalformedError
from siltmq._kafka.api import Api
from siltmq._kafka.apis import (
    access,
    cluster,
    configs,
    groups,
    messages,
    share_groups,
    topics,
    transactions,
)
from siltmq._kafka.apis.cluster import api_versions

_SERVED = (
    *messages.APIS,
    *topics.APIS,
    *configs.APIS,
    *groups.APIS,
    *share_groups.APIS,
    *transactions.APIS,
    *cluster.APIS,
    *access.APIS,
)
_API_VERSIONS, _API_VERSIONS_TOO_NEW = api_versions.advertising(_SERVED)
APIS = {api.key: api for api in (*_SERVED, _API_VERSIONS)}


def find_api(key: int, version: int) -> Api:
    api = APIS.get(key)
    if api is None:
        raise MalformedError(f"API key {key} is not served")
    if api.min_version <= version <= api.max_version:
        return api
    if api is _API_VERSIONS:
        return _API_VERSIONS_TOO_NEW
    raise MalformedError(f"version {version} of {api.name} is not served")
