"""Keeps users' data from acting on the terminal."""

import json
import re

_CONTROLS = re.compile(r"[\x00-\x08\x0a-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    """One line, with control characters and other invisible ones spelled as escapes."""
    if text.isprintable():
        return text
    return "".join(each if each.isprintable() else repr(each)[1:-1] for each in text)


def harmless(text: str) -> str:
    """One line, in which only what a terminal would act on is escaped. So JSON stays JSON."""
    return _CONTROLS.sub(lambda found: json.dumps(found[0])[1:-1], text)
