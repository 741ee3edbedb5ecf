import codecs
import os

import pytest

from siltmq._cli.commands.produce import lines
from siltmq._cli.commands.produce.lines import LineError, Lines

TEXT = "one\n\nzwei ü\u2028\x0b 😀\nlast"


def read(tmp_path, content, encoding="utf-8"):
    (tmp_path / "file").write_bytes(content)
    with (tmp_path / "file").open("rb") as file:
        source = Lines(file.fileno(), encoding)
        try:
            return list(source.as_text())
        except LineError as error:
            return source.number, str(error)


@pytest.mark.parametrize("chunk_bytes", [1, 3, 4096])
def test_lines_are_the_same_however_they_were_saved_and_arrive(tmp_path, monkeypatch, chunk_bytes):
    monkeypatch.setattr(lines, "_CHUNK_BYTES", chunk_bytes)
    for ending in "\n", "\r\n", "\r", "\r\r\n":
        for text in TEXT, f"{TEXT}\n":
            saved = text.replace("\n", ending)
            marked = [f"\ufeff{saved}".encode(f"utf-{n}") for n in ("8", "16-le", "16-be", "32-le")]
            for content in saved.encode(), *marked:
                assert read(tmp_path, content) == TEXT.split("\n"), content


def test_a_stray_cr_stays_and_the_mark_of_a_joined_file_goes(tmp_path):
    assert read(tmp_path, b"a\nb\rc\n" + codecs.BOM_UTF8 + b"d") == ["a", "b\rc", "d"]


def test_what_is_not_text_is_refused_by_its_line_unless_the_encoding_is_named(tmp_path):
    assert read(tmp_path, b"a\ncaf\xe9\n")[0] == 2
    assert read(tmp_path, b"a\ncaf\xe9\n", "cp1252") == ["a", "café"]
    number, why = read(tmp_path, "a\nb".encode("utf-16-le"))
    assert (number, "--encoding" in why) == (1, True)
    assert read(tmp_path, "a\nb".encode("utf-16")[:-1])[0] == 2


def test_a_pause_in_a_pipe_is_told_after_its_whole_lines():
    reader, writer = os.pipe()
    source = Lines(reader, "utf-8").as_text()
    os.write(writer, b"a\nb")
    assert [next(source), next(source)] == ["a", None]
    os.write(writer, b"c\n")
    os.close(writer)
    assert list(source) == ["bc"]
    os.close(reader)


def test_a_stray_cr_in_the_first_line_stays_however_late_its_lf_comes(tmp_path, monkeypatch):
    monkeypatch.setattr(lines, "_CHUNK_BYTES", 4)
    assert read(tmp_path, b"a\rb and more\nc\nd") == ["a\rb and more", "c", "d"]


def test_a_long_file_with_only_crs_is_cut_before_its_end(tmp_path, monkeypatch):
    for name, size in (
        ("_CHUNK_BYTES", 3),
        ("_LF_WITHIN_CHARACTERS", 8),
        ("_MAX_LINE_CHARACTERS", 16),
    ):
        monkeypatch.setattr(lines, name, size)
    assert read(tmp_path, b"abc\r" * 9) == ["abc"] * 9
