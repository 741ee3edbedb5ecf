"""Gathers the pages of one of the API's lists."""

import json
import sys
from collections.abc import Callable, Mapping
from typing import Any

from siltmq._cli.client.remote import Remote
from siltmq._cli.terminal.figures import read_count

Reply = dict[str, Any]

_PAGE_ROWS = 1000


def gather(
    remote: Remote, path: str, rows: str, limit: str, parameters: Mapping[str, object] = {}
) -> Reply:
    """One reply, with up to `limit` or all of `rows`, and the last page's `next`."""
    most, whole = read_limit(limit), Reply({rows: [], "next": None})
    while left := most - len(whole[rows]):
        paging = {"after": whole["next"], "limit": min(left, _PAGE_ROWS)}
        page = remote.get(path, {**parameters, **paging})
        whole[rows] += page[rows][:left]
        is_complete = whole.get("is_complete", True) and page.get("is_complete", True)
        whole = page | {rows: whole[rows], "is_complete": is_complete}
        if not whole["next"]:
            break
    return whole


def gather_by_id(remote: Remote, path: str, rows: str, limit: str) -> Reply:
    """The same for a list that goes on after a row's `id`, and ends with an empty page."""
    most, found = read_limit(limit), list[Reply]()
    while len(found) <= most:
        after = found[-1]["id"] if found else None
        page = remote.get(path, {"after": after, "limit": min(most + 1 - len(found), _PAGE_ROWS)})
        if not page[rows]:
            break
        found += page[rows]
    return {rows: found[:most], "next": found[most - 1]["id"] if len(found) > most else None}


def read_limit(text: str) -> int:
    return sys.maxsize if text.strip().lower() == "all" else read_count("--limit", text)


def show(reply: Reply, as_json: bool, print_for_people: Callable[[Reply], None]) -> None:
    if as_json:
        print(json.dumps(reply))
    else:
        print_for_people(reply)
    sys.stdout.flush()
    if reply.get("next") and not as_json:
        print("There are more. Raise --limit, or give --limit all.", file=sys.stderr)
    if not reply.get("is_complete", True):
        print("A node or a shard didn't answer, so its part is missing.", file=sys.stderr)
