import subprocess
import sys

import pytest

from siltmq._kernels.sieve import summarize_tag
from siltmq._records.batch import Batch, NewRecord, build_messages
from siltmq._records.filters import FilterError, parse_filter, parse_sql, parse_tags

HEADERS = {
    "silt-tag": "paid",
    "region": "eu-west",
    "total": "120",
    "rate": "0.5",
    "rush": "True",
    "quote": "it's",
    "content-type": "json",
    "in": "x",
    "größe": "7",
    "big": "9007199254740993",
    "void": None,
}


def matches(wanted, headers=None):
    pairs = HEADERS.items() if headers is None else headers
    encoded = [(name.encode(), value and value.encode()) for name, value in pairs]
    batch = Batch(memoryview(build_messages([NewRecord(1, None, b"", encoded)])))
    return list(wanted.offsets_in(batch, batch.body())) == [0]


def truth_of(text):
    yes, no = matches(parse_sql(text)), matches(parse_sql(f"NOT ({text}\n)"))
    assert not (yes and no)
    return True if yes else False if no else None


@pytest.mark.parametrize(
    ("text", "truth"),
    [
        ("TAGS = 'paid'", True),
        ("tags = 'paid'", None),
        ("TAGS is not null and TAGS in ('new', 'paid')", True),
        ("TAGS NOT IN ('new', 'paid')", False),
        ("total > 100 AND total <= 120L", True),
        ("total = 120.0 AND total = 1.2e2 AND total <> '120.0'", True),
        ("total != 120", False),
        ("rate BETWEEN - 1 AND .5", True),
        ("rate NOT BETWEEN 0 AND 1", False),
        ("total IN (1, 120)", True),
        ("total > rate AND 3 < total", True),
        ("big > 9007199254740992", True),
        ("rush = TRUE AND rush AND region = false", True),
        ("region CONTAINS '-w' AND region STARTSWITH 'eu' AND region NOT ENDSWITH 'eu'", True),
        ("region CONTAINS ''", None),
        ("quote = 'it''s'", True),
        ("content-type = 'json' AND \"in\" = 'x' AND größe = 7", True),
        ("notes IS NULL AND android IS NULL AND void IS NULL", True),
        ("1 = 1 /* always */ AND TRUE -- really", True),
        ("TRUE OR TRUE AND FALSE", True),
        ("NOT total = 1 AND FALSE", False),
        ("absent = 'x'", None),
        ("absent <> 'x'", None),
        ("absent = absent", None),
        ("absent NOT IN ('x')", None),
        ("absent NOT CONTAINS 'x'", None),
        ("absent NOT BETWEEN 1 AND 2", None),
        ("absent = 1 OR TRUE", True),
        ("absent = 1 OR FALSE", None),
        ("absent = 1 AND FALSE", False),
        ("absent = 1 AND TRUE", None),
        ("region > 1", None),
    ],
)
def test_sql_is_true_false_or_unknown(text, truth):
    assert truth_of(text) is truth


@pytest.mark.parametrize(
    ("text", "matched"),
    [
        ("*", True),
        (" ", True),
        ("paid", True),
        ("Paid", False),
        (" new ||paid ", True),
        ("order.new||order:old", False),
        ("rush", False),
        ("(rush)", True),
        ("total>5", True),
    ],
)
def test_plain_words_are_tags_and_all_else_is_sql(text, matched):
    assert matches(parse_filter(text)) is matched


def test_a_tag_expression_by_itself_takes_any_tag_and_no_untagged_record():
    assert matches(parse_tags("a = 1 || || x"), [("silt-tag", "a = 1")])
    assert not matches(parse_tags("a"), [])
    assert matches(parse_tags("*"), [])
    with pytest.raises(FilterError, match="names no tag"):
        parse_tags(" || ")


def test_the_last_header_of_a_name_counts():
    headers = [("silt-tag", "a"), ("silt-tag", "b")]
    assert [matches(parse_filter(tag), headers) for tag in "ab"] == [False, True]


def test_two_filters_combine():
    assert matches(parse_filter("paid") & parse_filter("total > 1"))
    assert not matches(parse_filter("paid") & parse_filter("total < 1"))
    assert not matches(parse_filter("*") & parse_filter("new"))


@pytest.mark.parametrize(
    ("text", "position", "reason"),
    [
        ("a = ", 5, "ends too early"),
        ("(a = 1", 7, "ends too early"),
        ("a = 1)", 6, "unexpected ')'"),
        ("a = 1 b = 2", 7, "unexpected 'b'"),
        ("a == 1", 4, "unexpected '='"),
        ("a LIKE 'x%'", 3, "unexpected 'LIKE'"),
        ("a = 'it''s", 5, "never closed"),
        ("a = 1 || b = 2", 7, "write OR"),
        ("A||", 2, "joins plain tags"),
        ("A*", 2, "unexpected '*'"),
        ("a = NULL", 5, "write IS NULL"),
        ("a > 'x'", 5, "not a string"),
        ("a CONTAINS 1", 12, "expected a string"),
        ("1 = TRUE", 5, "cannot be compared"),
        ("(a = 1) = 2", 2, "not a condition"),
        ("a = 1 AND\n'x'", 11, "expected a condition"),
        ("a BETWEEN 2 AND 1", 11, "lower bound"),
        ("a > 1e999", 5, "too large"),
        ("a = '\ud800'", 6, "Unicode"),
        pytest.param("(" * 33 + "a" + ")" * 33, 33, "32 deep", id="parentheses"),
        pytest.param("NOT " * 33 + "a", 1, "32 deep", id="negations"),
        pytest.param("a IN (" + "1," * 600, 1028, "1,024 words", id="tokens"),
        pytest.param("x" * 4097, 4097, "4,096 characters", id="length"),
    ],
)
def test_a_bad_filter_is_refused_with_the_position_of_its_fault(text, position, reason):
    with pytest.raises(FilterError, match=f"at position {position}: ") as refusal:
        parse_filter(text)
    assert refusal.value.position == position
    assert reason in str(refusal.value)


def test_the_longest_and_the_deepest_filters_work():
    assert matches(parse_sql(" OR ".join(["a=1"] * 255 + ["total=120"])))
    assert matches(parse_sql("NOT (FALSE OR TRUE AND " * 32 + "rush" + ")" * 32))


@pytest.mark.parametrize(
    ("text", "tags"),
    [
        ("a||b", "ab"),
        ("*", None),
        ("'a' = TAGS AND x > 1", "a"),
        ("TAGS IN ('a', 'b') AND (TAGS = 'b' OR \"silt-tag\" = 'c')", "b"),
        ("TAGS = 'a' AND TAGS = 'b'", ""),
        ("TAGS = 'a' OR x > 1", None),
        ("TAGS <> 'a'", None),
        ("TAGS = 1", None),
        ("TAGS = other", None),
        ("TAGS STARTSWITH 'a'", None),
    ],
)
def test_a_filter_knows_which_tags_it_implies(text, tags):
    summaries = parse_filter(text).summaries
    if tags is None:
        assert summaries is None
    else:
        assert set(memoryview(summaries).cast("I")) == {summarize_tag(t.encode()) for t in tags}


def test_the_parser_is_loaded_only_for_sql():
    code = (
        "import sys, siltmq._server.node, siltmq._records.filters as f; f.parse_filter('a||b');"
        "assert 'lark' not in sys.modules; f.parse_filter('a = 1'); assert 'lark' in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
