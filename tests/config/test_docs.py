import re
from pathlib import Path

import pytest

from siltmq._config import listeners, load_settings, security, unserved
from siltmq._config.broker import BROKER_SETTINGS
from siltmq._config.group import GROUP_SETTINGS
from siltmq._config.kinds import INT32_MAX, INT64_MAX, Choice, Count
from siltmq._config.topic import REFUSED_TOPIC_KEYS, TOPIC_SETTINGS

PAGE = (Path(__file__).parents[2] / "docs/settings.md").read_text()
DECLARED = {"Broker settings": BROKER_SETTINGS, "Topic settings": TOPIC_SETTINGS}


def section(title):
    return PAGE.split(f"\n## {title}\n")[1].split("\n## ")[0]


def rows(title):
    lines = [line for line in section(title).splitlines() if line.startswith("| `")]
    return [line.strip("| ").split(" | ") for line in lines]


def names_in(text):
    return re.findall("`([^`]+)`", text)


@pytest.mark.parametrize(
    ("title", "keys"),
    [
        *DECLARED.items(),
        ("Group settings", GROUP_SETTINGS),
        ("Kafka's listeners", (*listeners.KEYS, *security.KEYS)),
        ("Kafka settings without effect", unserved.WITHOUT_EFFECT),
        ("Refused settings", sum(unserved.REFUSED_BY_REASON.values(), ())),
    ],
)
def test_the_page_lists_exactly_the_declared_keys(title, keys):
    assert sorted(name for row in rows(title) for name in names_in(row[0])) == sorted(keys)


def test_the_page_lists_the_refused_topic_settings():
    assert tuple(names_in(section("Topic settings").split("version:")[-1])) == REFUSED_TOPIC_KEYS


@pytest.mark.parametrize(
    ("setting", "row"),
    [
        pytest.param(declared[key], row, id=key)
        for title, declared in DECLARED.items()
        for row in rows(title)
        if (key := row[0].strip("`")) in declared
    ],
)
def test_each_row_has_the_declared_default_range_and_meaning(setting, row):
    _, default, values, meaning = row
    kind = setting.kind
    assert meaning.startswith(setting.doc)
    assert names_in(meaning.removeprefix(setting.doc)) == list(setting.aliases)

    if setting.inherits:
        assert default == f"`{setting.inherits}`"
    elif default == "no limit":
        assert setting.default == kind.maximum
    else:
        assert kind.parse("" if default == "none" else default) == setting.default

    if isinstance(kind, Choice):
        assert tuple(values.split(", ")) == kind.words
    elif isinstance(kind, Count):
        assert values.endswith(", or -1") == kind.unlimited
        bounds = re.split(" to | or ", values.removesuffix(", or -1"))
        assert kind.parse(bounds[0]) == kind.minimum
        maxima = (INT32_MAX, INT64_MAX) if bounds[-1] == "more" else (kind.parse(bounds[-1]),)
        assert kind.maximum in maxima


def test_the_two_example_files_load_and_mean_the_same(tmp_path):
    loaded = []
    for suffix, text in re.findall(r"```(toml|properties)\n(.*?)```", PAGE, re.DOTALL):
        (tmp_path / f"example.{suffix}").write_text(text)
        loaded.append(load_settings(environment={}, file=tmp_path / f"example.{suffix}"))
    assert len(loaded) == 2
    assert loaded[0] == loaded[1]
