import json
import re

from rich.console import Console

from siltmq._cli.commands.check import check


def contents(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def test_a_sound_directory_passes(siltmq, segment):
    result = siltmq("check", "data")
    assert (result.returncode, result.stderr) == (0, "")
    assert result.stdout.startswith("No damage. Shards: 3,")


def test_a_flipped_bit_is_named_and_left_as_it_is(siltmq, damaged_segment, tmp_path):
    before = contents(tmp_path)
    result = siltmq("check", tmp_path / "data")
    assert result.returncode == 1
    assert result.stdout.startswith("damage: ")
    assert str(damaged_segment) in result.stdout
    assert contents(tmp_path) == before


def test_the_report_can_be_json(siltmq, damaged_segment):
    result = siltmq("check", "--json", "data")
    (finding,) = json.loads(result.stdout)["damage"]
    assert result.returncode == 1
    assert damaged_segment.name in finding


def test_a_garbled_index_is_a_notice_and_not_damage(siltmq, segment):
    (run,) = segment.parent.glob("index/*.run")
    run.write_bytes(b"garbled")
    result = siltmq("check", "data")
    assert result.returncode == 0
    assert result.stdout.startswith("notice: ")


def test_a_running_brokers_directory_is_refused(refusal, siltmq_broker):
    assert "stop the broker" in refusal("check", siltmq_broker.data_dir)


def test_a_missing_or_foreign_directory_is_refused(refusal):
    assert "does not exist" in refusal("check", "nowhere")
    assert "not a siltmq data directory" in refusal("check", ".")


def test_a_terminal_is_shown_how_much_has_been_checked(segment, monkeypatch, capsys):
    monkeypatch.setattr(Console, "is_terminal", True)
    monkeypatch.setattr(Console, "is_dumb_terminal", False)
    check(segment.parents[1], as_json=True)
    out, bar = capsys.readouterr()
    assert json.loads(out)["damage"] == []
    done, total = re.findall(r"([0-9.]+)/([0-9.]+) (?:kB|bytes)", bar)[-1]
    assert done == total != "0"
