"""The cluster's store, over the JSON gateway of etcd 3.4 or later."""

from importlib.util import find_spec

from siltmq._cluster.etcd.access import Access
from siltmq._cluster.membership.store import Store
from siltmq._config.broker import Settings
from siltmq._errors import StartupError


def open_store(settings: Settings) -> Store:
    """Makes no request."""
    access = Access.from_settings(settings)
    if find_spec("httpx") is None:
        raise StartupError("a cluster needs httpx: pip install 'siltmq[cluster]'")
    from siltmq._cluster.etcd.failover import Failover
    from siltmq._cluster.etcd.operations import EtcdStore

    return EtcdStore(Failover(access), settings.etcd_prefix)
