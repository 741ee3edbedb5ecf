from pathlib import Path

import pytest

from siltmq._config import Entry, SettingError, Settings, load_settings


@pytest.fixture
def file(tmp_path):
    path = tmp_path / "siltmq.properties"
    path.write_text("node.id=1\nnum.partitions=1\nmax.groups=1\nlog.retention.ms=1\n")
    return path


def test_flags_override_variables_and_variables_override_the_file(file):
    variables = {"SILTMQ_NODE_ID": "2", "SILTMQ_NUM_PARTITIONS": "2"}
    settings = load_settings([Entry("node.id", "3")], environment=variables, file=file)
    assert (settings.node_id, settings.num_partitions, settings.max_groups) == (3, 2, 1)


def test_a_flag_overrides_the_file_even_under_a_coarser_name(file):
    settings = load_settings([Entry("log.retention.hours", "1")], environment={}, file=file)
    assert settings.log_retention_ms == 3_600_000


def test_variables_can_name_the_file_and_the_data_directory(file):
    settings = load_settings(environment={"SILTMQ_CONFIG": str(file), "SILTMQ_DATA_DIR": "/d"})
    assert (settings.max_groups, settings.log_dirs) == (1, (Path("/d"),))


def test_a_mistyped_variable_is_refused_by_its_name():
    with pytest.raises(SettingError, match=r"^SILTMQ_FLUSH_MOD: .*did you mean flush\.mode"):
        load_settings(environment={"SILTMQ_FLUSH_MOD": "async"})


def test_a_bad_value_is_refused_even_when_overridden():
    with pytest.raises(SettingError, match=r"^SILTMQ_NODE_ID"):
        load_settings([Entry("node.id", "3")], environment={"SILTMQ_NODE_ID": "x"})


def test_the_variables_of_the_commands_that_ask_a_broker_are_passed_over():
    names = "SERVER USER PASSWORD PASSWORD_FILE TOKEN TOKEN_FILE TENANT CA_FILE CERT_FILE KEY_FILE"
    assert (
        load_settings(environment={f"SILTMQ_{name}": "x" for name in names.split()}) == Settings()
    )


def test_empty_variables_and_those_that_kubernetes_adds_are_passed_over():
    variables = {
        "SILTMQ_HTTP": "",
        "SILTMQ_PORT": "tcp://10.0.0.1:9092",
        "SILTMQ_PORT_9092_TCP_ADDR": "10.0.0.1",
        "SILTMQ_SERVICE_HOST": "10.0.0.1",
        "SILTMQ_METRICS_SERVICE_PORT_HTTP": "9080",
        "NUM_PARTITIONS": "9",
    }
    assert load_settings(environment=variables) == Settings()
