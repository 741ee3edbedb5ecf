"""Reads RocketMQ's subset of SQL92, and checks the types of what it compares."""

from collections.abc import Callable
from enum import Enum
from math import isinf
from typing import NamedTuple

from lark import Lark, Token, Transformer, UnexpectedCharacters, UnexpectedToken, v_args

from siltmq._kernels.sieve import Op
from siltmq._records.filters.conditions import (
    ALWAYS,
    NEVER,
    TAG,
    UNKNOWN,
    Condition,
    FilterError,
    Header,
    Operand,
    Test,
    all_of,
    any_of,
    negation,
)

MAX_DEPTH = 32
# Reading this many takes about 10 ms, on the loop.
MAX_TOKENS = 1024
_MAX_NUMBER_CHARACTERS = 64

_GRAMMAR = r"""
?either: both ("OR"i both)*
?both: negated ("AND"i negated)*
?negated: NOT negated -> opposite
    | value
    | value COMPARATOR value -> comparison
    | value "IS"i [NOT] NULL -> is_null
    | value [NOT] "BETWEEN"i value "AND"i value -> between
    | value [NOT] "IN"i "(" value ("," value)* ")" -> among
    | value [NOT] (CONTAINS | STARTSWITH | ENDSWITH) value -> search
?value: (NAME | QUOTED_NAME) -> header
    | STRING -> string
    | [SIGN] NUMBER -> number
    | (TRUE | FALSE) -> truth
    | NULL -> null
    | "(" either ")"

NOT: "NOT"i
NULL: "NULL"i
TRUE: "TRUE"i
FALSE: "FALSE"i
CONTAINS: "CONTAINS"i
STARTSWITH: "STARTSWITH"i
ENDSWITH: "ENDSWITH"i
COMPARATOR: /<>|!=|<=|>=|[=<>]/
SIGN: /\+|-(?!-)/
NAME: /(?:[^\W\d]|\$)[\w$]*(?:[.-](?:[^\W\d]|\$)[\w$]*)*/i
QUOTED_NAME: /"(?:[^"]|"")*+"/
STRING: /'(?:[^']|'')*+'/
NUMBER: /[0-9]+[lL]|(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?/
%ignore /\s+|--[^\n\r]*|\/\*(?s:.*?)\*\//
"""

_SEARCHES = {"CONTAINS": Op.CONTAINS, "STARTSWITH": Op.STARTS_WITH, "ENDSWITH": Op.ENDS_WITH}
_HINTS = {
    "'": "this string is never closed",
    '"': "this name is never closed",
    "|": "'||' joins plain tags only; in SQL, write OR",
    "&": "unexpected '&'; write AND",
}


class _Kind(Enum):
    HEADER = "a header"
    STRING = "a string"
    NUMBER = "a number"
    TRUTH = "a truth value"


class _Value(NamedTuple):
    kind: _Kind
    operand: Operand
    start: int


class _Clause(NamedTuple):
    condition: Condition
    start: int
    depth: int = 0
    """Of NOT within NOT. Parentheses are counted as they are read."""


_Node = _Value | _Clause


@v_args(inline=True)
class _Builder(Transformer[Token, _Node]):
    def header(self, token: Token) -> _Node:
        if token.type == "QUOTED_NAME":
            return _Value(_Kind.HEADER, Header(_unquote(token)), _start(token))
        header = TAG if token == "TAGS" else Header(token.encode())
        return _Value(_Kind.HEADER, header, _start(token))

    def string(self, token: Token) -> _Node:
        return _Value(_Kind.STRING, _unquote(token), _start(token))

    def number(self, sign: Token | None, token: Token) -> _Node:
        text = (sign or "") + token.rstrip("lL")
        if len(text) > _MAX_NUMBER_CHARACTERS or isinf(float(text)):
            raise FilterError("this number is too long or too large", _start(token))
        return _Value(_Kind.NUMBER, text.encode(), _start(sign or token))

    def truth(self, token: Token) -> _Node:
        return _Value(_Kind.TRUTH, token.type.encode(), _start(token))

    def null(self, token: Token) -> _Node:
        raise FilterError("NULL cannot be compared; write IS NULL or IS NOT NULL", _start(token))

    def either(self, *nodes: _Node) -> _Node:
        return _joined(any_of, nodes)

    def both(self, *nodes: _Node) -> _Node:
        return _joined(all_of, nodes)

    def opposite(self, word: Token, node: _Node) -> _Node:
        clause = _as_clause(node)
        if clause.depth >= MAX_DEPTH:
            raise _too_deep(word)
        return _Clause(negation(clause.condition), _start(word), clause.depth + 1)

    def comparison(self, left: _Node, comparator: Token, right: _Node) -> _Node:
        if comparator in ("=", "<>", "!="):
            return _clause(_equal(left, right), left, negated=comparator != "=")
        less = _less(left, right) if comparator in ("<", ">=") else _less(right, left)
        return _clause(less, left, negated=comparator in (">=", "<="))

    def is_null(self, node: _Node, negated: Token | None, _null: Token) -> _Node:
        return _clause(Test(Op.IS_NULL, _value(node, *_Kind).operand), node, negated)

    def between(self, node: _Node, negated: Token | None, low: _Node, high: _Node) -> _Node:
        below, above = _less(node, low), _less(high, node)
        bounds = below.right, above.left
        numbers = [float(bound) for bound in bounds if isinstance(bound, bytes)]
        if numbers != sorted(numbers) and not negated:
            raise FilterError("the lower bound is above the upper", low.start)
        return _clause(any_of([below, above]), node, negated=not negated)

    def among(self, node: _Node, negated: Token | None, *choices: _Node) -> _Node:
        return _clause(any_of(_equal(node, choice) for choice in choices), node, negated)

    def search(self, node: _Node, negated: Token | None, word: Token, part: _Node) -> _Node:
        text, wanted = _value(node, _Kind.HEADER, _Kind.STRING), _value(part, _Kind.STRING)
        test = Test(_SEARCHES[word.type], text.operand, wanted.operand)
        # In RocketMQ, nothing contains the empty string, and nothing lacks it.
        return _clause(test if wanted.operand else UNKNOWN, node, negated)


_PARSER = Lark(_GRAMMAR, start="either", parser="lalr", lexer="basic", transformer=_Builder())


def read_condition(text: str) -> Condition:
    parser, depth = _PARSER.parse_interactive(text), 0
    try:
        for count, token in enumerate(parser.iter_parse()):
            if count == MAX_TOKENS:
                raise FilterError(f"it has more than {count:,} words and signs", _start(token))
            depth += (token.type == "LPAR") - (token.type == "RPAR")
            if depth > MAX_DEPTH:
                raise _too_deep(token)
        return _as_clause(parser.feed_token(Token("$END", ""))).condition
    except UnexpectedCharacters as error:
        reason = _HINTS.get(error.char, f"unexpected {error.char!r}")
        raise FilterError(reason, error.pos_in_stream or 0) from None
    except UnexpectedToken as error:
        if error.token.type == "$END":
            raise FilterError("it ends too early", len(text)) from None
        raise FilterError(f"unexpected {error.token[:40]!r}", _start(error.token)) from None


def _equal(left: _Node, right: _Node) -> Condition:
    one, other = _value(left, *_Kind), _value(right, *_Kind)
    kinds = {one.kind, other.kind}
    if _Kind.TRUTH not in kinds:
        return Test(Op.EQUAL if _Kind.NUMBER in kinds else Op.SAME, one.operand, other.operand)
    if _Kind.NUMBER in kinds:
        raise FilterError("a number cannot be compared with a truth value", other.start)
    truth, tested = (other, one) if other.kind == _Kind.TRUTH else (one, other)
    test = Test(Op.IS_TRUE, tested.operand)
    return test if truth.operand == b"TRUE" else negation(test)


def _less(left: _Node, right: _Node) -> Test:
    one, other = (_value(node, _Kind.NUMBER, _Kind.HEADER) for node in (left, right))
    return Test(Op.LESS, one.operand, other.operand)


def _value(node: _Node, *kinds: _Kind) -> _Value:
    if isinstance(node, _Clause):
        raise FilterError("expected a value, not a condition", node.start)
    if node.kind not in kinds:
        wanted = " or ".join(kind.value for kind in kinds)
        raise FilterError(f"expected {wanted}, not {node.kind.value}", node.start)
    return node


def _as_clause(node: _Node) -> _Clause:
    if isinstance(node, _Clause):
        return node
    if node.kind == _Kind.TRUTH:
        return _Clause(ALWAYS if node.operand == b"TRUE" else NEVER, node.start)
    if node.kind == _Kind.HEADER:
        return _Clause(Test(Op.IS_TRUE, node.operand), node.start)
    raise FilterError(f"expected a condition, not {node.kind.value}", node.start)


def _clause(condition: Condition, first: _Node, negated: object) -> _Clause:
    return _Clause(negation(condition) if negated else condition, first.start)


def _joined(join: Callable[[list[Condition]], Condition], nodes: tuple[_Node, ...]) -> _Clause:
    clauses = [_as_clause(node) for node in nodes]
    condition = join([clause.condition for clause in clauses])
    return _Clause(condition, nodes[0].start, max(clause.depth for clause in clauses))


def _too_deep(token: Token) -> FilterError:
    return FilterError(f"it is nested more than {MAX_DEPTH} deep", _start(token))


def _unquote(token: Token) -> bytes:
    return token[1:-1].replace(2 * token[0], token[0]).encode()


def _start(token: Token) -> int:
    return token.start_pos or 0
