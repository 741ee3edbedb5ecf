"""Access rules, client quotas and SCRAM credentials, as an administrator keeps them."""

from tests.differential.story import Story, step
from tests.support.sasl import upsertion

_ANY = 1
_NAMES = "orders", "ord", "o", "*", "pay"
_HOSTS = "*", "10.0.0.1"
_RATES = "producer_byte_rate", "consumer_byte_rate"


class Security(Story):
    length = 40

    def change(self, api, **fields):
        self.ask(api, **fields)
        self.twins.wait_for_metadata()

    def principal(self):
        return f"User:{self.name(self.one_of('ann', 'bob'))}"

    def rule(self):
        return {
            "resource_type": self.oddly(self.one_of(2, 3, 5), 4),
            "resource_name": self.oddly(self.one_of(*_NAMES), ""),
            "resource_pattern_type": self.one_of(3, 4),
            "principal": self.principal(),
            "host": self.one_of(*_HOSTS),
            "operation": self.one_of(2, 3, 4, 8),
            "permission_type": self.one_of(2, 3),
        }

    def rule_filter(self):
        return {
            "resource_type_filter": self.one_of(_ANY, _ANY, 2, 3),
            "resource_name_filter": self.one_of(None, "orders-eu", *_NAMES),
            "pattern_type_filter": self.one_of(_ANY, 2, 2, 3, 4),
            "principal_filter": self.principal(),
            "host_filter": self.mostly(None, *_HOSTS, odds=0.3),
            "operation": self.mostly(_ANY, 2, 3, 8, odds=0.3),
            "permission_type": self.mostly(_ANY, 2, 3, odds=0.3),
        }

    @step(2)
    def create_rules(self):
        self.change("create_acls", creations=[self.rule() for _ in range(8)])

    @step(5)
    def describe_rules(self):
        self.ask("describe_acls", **self.rule_filter())

    @step(1)
    def delete_rules(self):
        self.change("delete_acls", filters=[self.rule_filter(), self.rule_filter()])

    @step(2)
    def alter_a_quota(self):
        # Each entity names something of this story.
        kinds = self.some_of(["user", "client-id"])
        names = [self.name(self.one_of("a", "b")), self.oddly(self.one_of(None, "other"), "")]
        entity = [{"entity_type": k, "entity_name": n} for k, n in zip(kinds, names, strict=False)]
        ops = [
            {"key": key, "value": self.oddly(1000.0, 0.0, 1.5), "remove": self.chance(0.2)}
            for key in self.some_of(_RATES)
        ]
        entries = [{"entity": entity, "ops": ops}]
        self.change("alter_client_quotas", entries=entries, validate_only=self.chance(0.1))

    @step(3)
    def describe_quotas(self):
        kinds = self.some_of(["user", "client-id"])
        matches = [(0, self.name(self.one_of("a", "b")))]
        matches += [self.oddly(self.one_of((0, "other"), (1, None), (2, None)), (0, None), (7, ""))]
        components = [
            {"entity_type": self.oddly(kind, "ip", "topic"), "match_type": how, "match": name}
            for kind, (how, name) in zip(kinds, matches, strict=False)
        ]
        self.ask("describe_client_quotas", components=components, strict=self.chance(0.5))

    @step(2)
    def alter_a_credential(self):
        name, mechanism = self.name(self.one_of("x", "y")), self.one_of(1, 2)
        if self.chance(0.4):
            changes = {"deletions": [{"name": name, "mechanism": self.oddly(mechanism, 0)}]}
        else:
            iterations = self.oddly(self.one_of(4096, 5000), 4095, 16_385)
            changes = {"upsertions": [upsertion(name, "secret", mechanism, iterations)]}
        self.change("alter_user_scram_credentials", **changes)

    @step(2)
    def describe_credentials(self):
        users = [{"name": self.name(self.one_of("x", "y", "z"))} for _ in range(2)]
        self.ask("describe_user_scram_credentials", users=users)
