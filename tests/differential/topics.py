"""Creating, growing, configuring, describing and deleting topics."""

from tests.differential.story import UNKNOWN_TOPIC_ID, Story, step, without

_TOPIC = 2
_SET, _DELETE, _APPEND, _SUBTRACT = range(4)
# The first of each is valid.
_VALUES = {
    "retention.ms": ("86400000", "-1", "-2", "soon", "", " 7200000 ", None),
    "cleanup.policy": ("compact", "delete", "compact,delete", "shred", None),
    "max.message.bytes": ("2000", "0", "-1", "2147483648", "1.5"),
    "compression.type": ("lz4", "producer", "uncompressed", "none"),
    "message.timestamp.type": ("LogAppendTime", "CreateTime", "Never"),
    "min.insync.replicas": ("1", "0", "2"),
    "min.cleanable.dirty.ratio": ("0.25", "1.5", "-0.1"),
}
_UNKNOWN_SETTING = "no.such.setting"


class Topics(Story):
    length = 50

    def begin(self):
        self.oddness = self.one_of(0.05, 0.15, 0.3)
        self.create_topic("a", 2)
        self.names = [self.name(each) for each in ("a", "b", "c.d")]
        self.past_ids = [UNKNOWN_TOPIC_ID, *self.topic_ids.values()]

    def change(self, api, version=None, view=None, /, **fields):
        reply = self.ask(api, version, view or _each_once, **fields)
        self.twins.wait_for_metadata()
        return reply

    def some_names(self):
        odd = "", ".", "..", self.name("a b"), self.name("x" * 250)
        names = [self.oddly(each, *odd) for each in self.some_of(self.names)]
        return list(dict.fromkeys(names))

    def some_names_to_change(self):
        names = self.some_names()
        return self.oddly(names, [*names, names[0]])

    def some_settings(self):
        names = [self.oddly(each, _UNKNOWN_SETTING) for each in self.some_of(list(_VALUES), 2)]
        choices = [(name, _VALUES.get(name, ("1",))) for name in self.oddly(names, names * 2)]
        return [
            {"name": name, "value": self.mostly(*each, each[0], odds=0.4)} for name, each in choices
        ]

    def some_replicas(self):
        return self.oddly([1], [], [1, 1], [1, 7], [7], [-1])

    def new_topic(self, name):
        topic = {"name": name, "configs": self.mostly([], self.some_settings(), odds=0.3)}
        if self.chance(0.7):
            size = self.oddly(self.one_of(1, 2, -1), 0, -2)
            return topic | {
                "num_partitions": size,
                "replication_factor": self.oddly(1, -1, 0, -2, 2),
            }
        assignments = [
            {"partition_index": index, "broker_ids": self.some_replicas()}
            for index in self.oddly([0, 1], [1, 0], [1], [0, 0], [0, 2])
        ]
        sizes = {"num_partitions": self.oddly(-1, 2), "replication_factor": self.oddly(-1, 1)}
        return topic | sizes | {"assignments": assignments}

    @step(12)
    def create(self):
        topics = [self.new_topic(name) for name in self.some_names_to_change()]
        is_trial = self.chance(0.15)
        view = without("configs", *(["topic_id"] if is_trial else []))
        self.change(
            "create_topics", None, view, topics=topics, timeout=30_000, validate_only=is_trial
        )
        # That gives the ids their aliases.
        self.look_up(self.names, 12)

    @step(6)
    def grow(self):
        topics = [
            {
                "name": name,
                "count": self.oddly(self.rng.randint(2, 4), 0, -1),
                "assignments": self.mostly(
                    None, [{"broker_ids": self.some_replicas()}], [], odds=0.4
                ),
            }
            for name in self.some_names_to_change()
        ]
        self.change(
            "create_partitions", topics=topics, timeout=30_000, validate_only=self.chance(0.15)
        )

    @step(6)
    def delete(self):
        names = self.some_names_to_change()
        named = {name: self.name_or_id(name) for name in names}
        topics = [named[name] for name in names]
        self.change(
            "delete_topics",
            self.mostly(6, self.version("delete_topics"), odds=0.5),
            topic_names=names,
            topics=topics,
            timeout=30_000,
        )

    def name_or_id(self, name):
        stale = [each for each in self.past_ids if each not in self.topic_ids.values()]
        topic_id = self.oddly(self.topic_ids.get(name, UNKNOWN_TOPIC_ID), *stale)
        by_name, by_id = {"name": name, "topic_id": None}, {"name": None, "topic_id": topic_id}
        both, neither = {"name": name, "topic_id": topic_id}, {"name": None, "topic_id": None}
        return self.oddly(self.one_of(by_name, by_id), both, neither)

    def look_up(self, names, version):
        topics = [{"name": name, "topic_id": None} for name in names]
        reply = self.ask("metadata", version, topics=topics, allow_auto_topic_creation=False)
        for each in reply.get("topics", ()):
            if topic_id := each.get("topic_id"):
                self.topic_ids[each["name"]] = topic_id
                self.past_ids += [topic_id] if topic_id not in self.past_ids else []

    @step(4)
    def look_up_by_name(self):
        self.look_up(self.some_names(), self.version("metadata", least=4))

    @step(3)
    def look_up_by_id(self):
        topics = [
            {"name": self.one_of(None, ""), "topic_id": n} for n in self.some_of(self.past_ids)
        ]
        self.ask("metadata", 12, topics=topics, allow_auto_topic_creation=False)

    @step(4)
    def describe_partitions(self):
        names = [each or self.name("z") for each in self.some_names()]  # "" makes Kafka throw
        cursor = {
            "topic_name": self.oddly(names[0], self.name("z")),
            "partition_index": self.oddly(1, 0, 9, -1),
        }
        self.ask(
            "describe_topic_partitions",
            None,
            without("topic_authorized_operations"),
            topics=[{"name": name} for name in names],
            response_partition_limit=self.mostly(2000, 1, 2, 0, odds=0.4),
            cursor=self.mostly(None, cursor, odds=0.4),
        )

    def some_resources(self, names):
        if self.chance(0.03):  # alone, since Kafka lets it spoil the whole request
            return [{"resource_type": self.one_of(0, 9), "resource_name": names[0]}]
        return [{"resource_type": _TOPIC, "resource_name": name} for name in names]

    @step(5)
    def replace_settings(self):
        resources = self.some_resources(self.some_names())
        resources = [each | {"configs": self.some_settings()} for each in resources]
        self.change("alter_configs", resources=resources, validate_only=self.chance(0.15))

    @step(9)
    def change_settings(self):
        resources = self.some_resources(self.some_names_to_change())
        operations = _DELETE, _APPEND, _SUBTRACT, *([9] if len(resources) == 1 else [])
        for resource in resources:
            resource["configs"] = [
                each | {"config_operation": self.mostly(_SET, *operations, odds=0.3)}
                for each in self.some_settings()
            ]
        self.change(
            "incremental_alter_configs", resources=resources, validate_only=self.chance(0.15)
        )

    @step(6)
    def describe_settings(self):
        keys = {"configuration_keys": [*self.some_of(list(_VALUES), 7), _UNKNOWN_SETTING]}
        resources = [each | keys for each in self.some_resources(self.some_names())]
        self.ask("describe_configs", None, _own_or_inherited, resources=resources)

    @step(3)
    def use_an_id_that_may_be_stale(self):
        topic = {
            "topic_id": self.one_of(*self.past_ids),
            "partitions": [{"partition": self.one_of(0, 2, -1)}],
        }
        self.ask("fetch", self.version("fetch", least=13), topics=[topic])

    def some_indexes(self):
        return self.some_of([0, 1, 3, -1], 2)

    @step(2)
    def elect_leaders(self):
        topics = [{"topic": name, "partitions": self.some_indexes()} for name in self.some_names()]
        self.ask(
            "elect_leaders",
            election_type=self.one_of(0, 1),
            topic_partitions=topics,
            timeout=30_000,
        )

    @step(2)
    def reassign(self):
        topics = [
            {
                "name": name,
                "partitions": [
                    {"partition_index": index, "replicas": self.one_of(None, self.some_replicas())}
                    for index in self.some_indexes()
                ],
            }
            for name in self.some_names()
        ]
        self.change("alter_partition_reassignments", topics=topics, timeout=30_000)


def _own_or_inherited(reply):
    """Kafka stores its default for `min.insync.replicas` as a setting of the cluster."""
    for result in reply.get("results", ()):
        for config in result.get("configs", ()):
            config["is_the_topics"] = config.pop("config_source") == 1
    return reply


def _each_once(reply):
    """siltmq answers once for what a request names twice, and Kafka only in some APIs."""
    found = reply.get("responses", [])
    return reply | {"responses": [each for n, each in enumerate(found) if each not in found[:n]]}
