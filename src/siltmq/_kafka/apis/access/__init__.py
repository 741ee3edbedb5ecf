"""Logins, access rules, credentials and quotas."""

from siltmq._kafka.apis.access import (
    alter_client_quotas,
    alter_user_scram_credentials,
    create_acls,
    delete_acls,
    describe_acls,
    describe_client_quotas,
    describe_user_scram_credentials,
    sasl_authenticate,
    sasl_handshake,
)

APIS = (
    sasl_handshake.API,
    sasl_authenticate.API,
    describe_acls.API,
    create_acls.API,
    delete_acls.API,
    describe_user_scram_credentials.API,
    alter_user_scram_credentials.API,
    describe_client_quotas.API,
    alter_client_quotas.API,
)
