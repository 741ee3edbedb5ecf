import pytest

from bench import options


@pytest.mark.parametrize(
    ("arguments", "publishes"),
    [
        ("", True),
        ("--continue", True),
        ("--repeats 5", True),
        ("--targets --publish", True),
        ("--targets", False),
        ("bulk", False),
        ("--protocol kafka", False),
        ("--quick", False),
        ("--only ours", False),
        ("--set a=b", False),
    ],
)
def test_only_a_full_run_is_published_unasked(arguments, publishes):
    assert options.parse(arguments.split()).publishes == publishes


@pytest.mark.parametrize(
    "arguments",
    ["--quick --publish", "--only ours --continue", "nothing", "tls --targets", "--repeats 0"],
)
def test_what_cannot_be_run_or_published_is_refused(arguments):
    with pytest.raises(SystemExit):
        options.parse(arguments.split())
