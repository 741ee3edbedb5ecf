from siltmq._http.dashboard.filters import moment, plain, visible
from siltmq._http.dashboard.links import Links


def test_markup_and_invisible_characters_are_shown_for_what_they_are():
    shown = visible("<b>é\u202e\0\n")
    assert shown == r'<bdi>&lt;b&gt;é<span class="escape">\u202e\x00\n</span></bdi>'
    assert visible("a\n\tb", lines=True) == "<bdi>a\n\tb</bdi>"
    assert plain("a\u202e\ud800") == r"a\u202e\ud800"


def test_a_long_text_is_cut_and_says_so():
    assert plain("abcd", 3) == "abc…"
    assert visible("abcd", 3).striptags() == "abc…"


def test_any_timestamp_can_be_shown():
    assert moment(86_400_001).striptags() == "1970-01-02 00:00:00 UTC"
    assert moment(2**63 - 1) == f"{2**63 - 1} ms"
    assert moment(-1) == moment(None)


def test_a_link_encodes_names_and_keeps_the_tenant():
    links = Links("/topics", {"search": "a&b", "after": "9"}, "acme")
    assert links.to("groups", "eu/1?", after=0) == "/groups/eu%2F1%3F?tenant=acme&after=0"
    assert links.here(after=None, tenant=None) == "/topics?search=a%26b"
