from pathlib import Path

import pytest

from tests.differential.intended import DIFFERENCES

DOCS = Path(__file__).parents[2] / "docs"


def listed_differences(page):
    section = (DOCS / page).read_text().split("\n## Differences")[1].split("\n## ")[0]
    return " ".join(section.split())


@pytest.mark.parametrize("says", sorted({each.says for each in DIFFERENCES}))
def test_a_difference_that_the_stories_excuse_is_documented(says):
    pages = "kafka.md", "transactions.md", "groups.md"
    assert any(says in listed_differences(page) for page in pages)
