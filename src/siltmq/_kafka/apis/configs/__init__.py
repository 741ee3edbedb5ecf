"""The settings of topics, groups and brokers."""

from siltmq._kafka.apis.configs import (
    alter_configs,
    describe_configs,
    incremental_alter_configs,
    list_config_resources,
)

APIS = (
    describe_configs.API,
    alter_configs.API,
    incremental_alter_configs.API,
    list_config_resources.API,
)
