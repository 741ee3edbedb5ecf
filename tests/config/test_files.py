from pathlib import Path

import pytest

from siltmq._config import Entry, SettingError, Settings, load_settings

EXPECTED = Settings(
    num_partitions=3, log_retention_ms=86_400_000, log_dirs=(Path("/dé"), Path("/b"))
)
SAMPLES = {
    "dotted.toml": 'num.partitions = 3\nlog.retention.ms = "1 day"\nlog.dirs = ["/dé", "/b"]\n',
    "quoted.toml": '"num.partitions" = 3\n"log.retention.hours" = 24\n"log.dirs" = "/dé,/b"',
    "nested.toml": """
        num = { partitions = 3 }
        [log]  # storage
        dirs = [
            "/dé",
            "/b",
        ]
        [log.retention]
        ms = 86_400_000
    """,
    "plain.properties": "num.partitions=3\nlog.retention.ms=86400000\nlog.dirs=/dé,/b\n",
    "java.PROPERTIES": """
        ! Both comment marks, all three separators, an escape and a continued line.
        # num.partitions=9
        num.partitions = 1
        num.partitions : 3\t
        log.retention.hours 24
        log.dirs=/d\\u00e9,\\
                 /b
    """,
}
KRAFT_NODE = """
process.roles=broker,controller
node.id=1
controller.quorum.bootstrap.servers=localhost:9093
listeners=PLAINTEXT://:9092,CONTROLLER://:9093
inter.broker.listener.name=PLAINTEXT
advertised.listeners=PLAINTEXT://localhost:9092,CONTROLLER://localhost:9093
controller.listener.names=CONTROLLER
listener.security.protocol.map=CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT,SSL:SSL,SASL_SSL:SASL_SSL
num.network.threads=3
num.io.threads=8
socket.send.buffer.bytes=102400
socket.receive.buffer.bytes=102400
socket.request.max.bytes=104857600
log.dirs=/tmp/kraft-combined-logs
num.partitions=1
num.recovery.threads.per.data.dir=1
offsets.topic.replication.factor=1
share.coordinator.state.topic.replication.factor=1
share.coordinator.state.topic.min.isr=1
transaction.state.log.replication.factor=1
transaction.state.log.min.isr=1
log.retention.hours=168
log.segment.bytes=1073741824
log.retention.check.interval.ms=300000
"""
ZOOKEEPER_NODE = """
broker.id=0
log.dirs=/tmp/kafka-logs
log.retention.hours=168
zookeeper.connect=localhost:2181
zookeeper.connection.timeout.ms=18000
group.initial.rebalance.delay.ms=0
"""


def load(path, content):
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return load_settings(environment={}, file=path)


@pytest.mark.parametrize("name", SAMPLES)
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "latin-1"])
def test_a_file_means_the_same_however_it_is_written_and_saved(tmp_path, name, newline, encoding):
    assert load(tmp_path / name, SAMPLES[name].replace("\n", newline).encode(encoding)) == EXPECTED


def test_the_settings_that_kafka_ships_with_load(tmp_path):
    settings = load(tmp_path / "server.properties", KRAFT_NODE)
    assert (settings.listen, settings.advertise) == (("0.0.0.0", 9092), ("localhost", 9092))
    assert {"process.roles", "num.io.threads"} < set(settings.without_effect)


@pytest.mark.parametrize(
    ("advertised", "flags", "expected"),
    [
        ("localhost:9092", {"listen": "127.0.0.1:19092"}, ("localhost", 19092)),
        ("localhost:9092", {"listen": "127.0.0.1:19092", "advertise": "a:9092"}, ("a", 9092)),
        ("proxy:443", {"listen": "127.0.0.1:19092"}, ("proxy", 443)),
    ],
)
def test_beside_kafka_its_file_does_not_send_clients_to_kafkas_port(
    tmp_path, advertised, flags, expected
):
    path = tmp_path / "server.properties"
    path.write_text(KRAFT_NODE.replace("localhost:9092", advertised))
    entries = [Entry(key, value) for key, value in flags.items()]
    assert load_settings(entries, environment={}, file=path).advertise == expected


def test_a_mistake_in_the_listen_flag_is_not_blamed_on_the_file(tmp_path):
    (path := tmp_path / "server.properties").write_text(KRAFT_NODE)
    with pytest.raises(SettingError, match=r"^--listen: [^(]*$"):
        load_settings([Entry("listen", "localhost", "--listen")], environment={}, file=path)


def test_all_that_is_refused_in_a_file_is_named_at_once(tmp_path):
    lines = "replica.fetch.wait.max.ms=9\nssl.provider=BC\nsuper.users=a\nnum.partitions=none"
    with pytest.raises(SettingError) as caught:
        load(tmp_path / "server.properties", lines)
    assert "line 2: 'ssl.provider' is not supported" in str(caught.value)
    assert str(caught.value).endswith("(also refused: super.users, num.partitions)")


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("a.properties", "log.dirs=/a,\\\r\n/b\r\n\r\nnum.partitons=3", "line 4: unknown setting"),
        ("a.properties", "\nnum.partitions=3 # three", "line 2: num.partitions: a value here"),
        ("a.properties", 'log.dirs="/a"', "line 1: log.dirs: a value here takes no quotes"),
        ("a.properties", "\n\nlog.dirs=\\users", "line 3: "),
        ("a.properties", "\nlisteners=SSL://a:1", "line 2: listeners: "),
        ("a.toml", '[log]\ndirs = [\n"/a"\n]\nroll.ms = "soon"', "line 5: log.roll.ms: 'soon'"),
        ("a.toml", "[group]\nmax.size = 1\n[log]\nmax.size = 1", "line 4: unknown setting"),
        ("a.toml", "\nlog.segment.bytes = 64MiB", "line 2"),
        ("a.toml", "\nauth.required = True", "line 2: not valid TOML: write true and false in"),
        ("a.toml", "\nlisten =\u00a0'a:1'", "line 2: not valid TOML: it has a no-break space"),
        ("a.toml", "node.id = 1\nnode.id = 2", "line 2: not valid TOML: an earlier line gives"),
        ("a.properties", "log.dirs=\u201c/a\u201d", "line 1: log.dirs: a value here takes no"),
        ("a.properties", "log.dirs=/a ; fast", "line 1: log.dirs: a value here takes no"),
        ("a.properties", "log.dirs=/a // fast", "line 1: log.dirs: a value here takes no"),
        ("a.properties", "\nNUM_PARTITONS=3", "did you mean num.partitions?"),
        ("a.toml", "num.partitions = 3".encode("utf-16-le"), "save it as UTF-8"),
        ("a.yaml", "num.partitions: 3", "ends in .toml or .properties"),
        ("a.toml", "#" * 2_000_000, "too large"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_mistake_in_a_file_is_named_with_its_place(tmp_path, name, content, words):
    with pytest.raises(SettingError) as caught:
        load(tmp_path / name, content)
    assert str(caught.value).startswith(str(tmp_path / name))
    assert words in str(caught.value)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(SettingError, match=r"cannot read .*none\.toml: No such file"):
        load_settings(environment={}, file=tmp_path / "none.toml")


def test_a_bad_escape_is_not_quoted_since_it_may_be_part_of_a_password(tmp_path):
    (path := tmp_path / "a.properties").write_text("auth.admin.password=a\\usecret")
    with pytest.raises(SettingError, match="line 1: ") as caught:
        load_settings(environment={}, file=path)
    assert "secr" not in str(caught.value).removeprefix(str(path))


def test_the_settings_of_kafkas_zookeeper_days_load(tmp_path):
    settings = load(tmp_path / "server.properties", ZOOKEEPER_NODE)
    assert (settings.node_id, settings.log_retention_ms) == (0, 168 * 3_600_000)


@pytest.mark.parametrize("before", ["", "auth.admin.password=\n", "num.partitions=x\n"])
@pytest.mark.parametrize(
    "line", ["hunter2", "hunter2==", "hunter2 and more", "hunter.two", "Hunter2:x #1"]
)
def test_a_password_on_a_line_of_its_own_is_named_only_by_its_line(tmp_path, before, line):
    with pytest.raises(SettingError, match=f"line {1 + bool(before)}") as caught:
        load(tmp_path / "a.properties", before + line)
    assert "hunter" not in str(caught.value).removeprefix(str(tmp_path)).lower()


def test_of_a_repeated_key_the_last_value_counts_and_both_lines_are_named(tmp_path):
    path = tmp_path / "a.properties"
    settings = load(path, "num.partitions=1\nnode.id=2\nnode.id=2 \nNUM.PARTITIONS=3")
    assert settings.num_partitions == 3
    assert settings.repeated == (
        f"{path}, line 4: num.partitions replaces its value from {path}, line 1",
    )


@pytest.mark.parametrize("value", ["9" * 5000, "[" * 2000 + "]" * 2000], ids=["long", "deep"])
def test_a_value_that_python_gives_up_on_is_a_mistake_in_the_file(tmp_path, value):
    (path := tmp_path / "a.toml").write_text(f"node.id = {value}")
    with pytest.raises(SettingError, match="too long, or a value nested too deeply"):
        load_settings(environment={}, file=path)
