"""Lays users and rules out for people."""

from collections.abc import Iterable, Mapping
from typing import Any

from siltmq._cli.commands.user.rights import spell_right
from siltmq._cli.terminal.moments import spell_moment
from siltmq._cli.terminal.tables import Row, plain_console, print_table
from siltmq._cli.terminal.text import printable

Fields = Mapping[str, Any]


def print_users(users: Iterable[Fields]) -> None:
    titles = "USER", "TENANT", "ADMIN", "PASSWORD", "TOKENS", "KEYS"
    print_table(plain_console(), titles, map(_user_row, users))


def print_user(user: Fields) -> None:
    console = plain_console()
    role = "an administrator" if user["is_admin"] else "a user"
    password = "a password" if user["has_password"] else "no password"
    console.print(
        printable(f"{user['name']} is {role} in tenant {user['tenant']}, with {password}.")
    )
    if user["rights"]:
        console.print()
        print_rules({"user": user["name"], **right} for right in user["rights"])
    elif not user["is_admin"]:
        console.print("No rule names it.")
    if user["tokens"]:
        console.print()
        titles = "TOKEN", "CREATED", "EXPIRES", "LABEL"
        print_table(console, titles, map(_token_row, user["tokens"]))
    if keys := [(key["access_key"], spell_moment(key["created_ms"])) for key in user["keys"]]:
        console.print()
        print_table(console, ("ACCESS KEY", "CREATED"), ((key, None) for key in keys))


def print_rules(rules: Iterable[Fields]) -> None:
    print_table(plain_console(), ("USER", "RULE", "RIGHT", "FROM"), map(_rule_row, rules))


def _user_row(user: Fields) -> Row:
    flags = ("yes" if user[key] else None for key in ("is_admin", "has_password"))
    return (user["name"], user["tenant"], *flags, len(user["tokens"]), len(user["keys"])), None


def _token_row(token: Fields) -> Row:
    expires = "never" if token["expires_ms"] is None else spell_moment(token["expires_ms"])
    return (token["id"], spell_moment(token["created_ms"]), expires, token["label"] or None), None


def _rule_row(rule: Fields) -> Row:
    cells = rule["user"], rule["permission"], spell_right(rule), rule["host"]
    return cells, "red" if rule["permission"] == "deny" else None
