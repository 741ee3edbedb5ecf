"""A target for each parser that siltmq has of its own."""

from tests.fuzz.target import Target
from tests.fuzz.targets import (
    batches,
    cluster,
    files,
    filters,
    grpc,
    journals,
    kafka,
    remoting,
    settings,
    storage,
)

_MODULES = kafka, batches, remoting, grpc, cluster, storage, journals, filters, files, settings
TARGETS = {
    name: each
    for module in _MODULES
    for name, each in vars(module).items()
    if isinstance(each, Target)
}
