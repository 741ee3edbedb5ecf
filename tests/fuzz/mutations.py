"""Changes that are slow to find byte by byte: extreme numbers, and values of other types."""

import json
import re

from tests.fuzz.inputs import CUT
from tests.kernels.garbage import mangle

_EDGES = [0, 1, 2, 0x7F, 0xFFFF, 2**31 - 1, 2**31, 2**32 - 1, 2**32, 2**63 - 1, 2**63, 2**64]
_NUMBERS = [*_EDGES, *(-each for each in _EDGES)]
_OTHER_VALUES = b'null true [] {} [[]] {"":{}} "" "\\ud800" "\\u0000" 0.5 1e999 NaN'.split()
_DIGITS = re.compile(rb"-?[0-9]+")
_TEXT = re.compile(rb'(?<=:)"[^"]*"')
_VALUE = re.compile(rb'-?[0-9]+|(?<=[:\[, ])"[^"]*"(?!:)|null|true|false|\[[^\[\]]*\]|\{[^{}]*\}')


def mutate(rng, data):
    change = rng.choice((mangle, _binary_number, _binary_number, _digits, _json_value, _parts))
    return change(rng, data) or mangle(rng, data)


def odd_number(rng, bits):
    """It fits a signed field of that width."""
    limit = 2 ** (bits - 1)
    return rng.choice([each for each in _NUMBERS if -limit <= each < limit] + [limit - 1, -limit])


def odd_text(rng, old):
    return rng.choice(["", " ", "\0", "@", "@:", "é", "*", "(", "-1", "9" * 30, "x" * 300, 2 * old])


def _binary_number(rng, data):
    size, at = rng.choice((2, 4, 4, 8, 8)), rng.randint(0, len(data))
    number = (rng.choice(_NUMBERS) % 256**size).to_bytes(size, rng.choice(("big", "little")))
    return data[:at] + number + data[at + size :]


def _digits(rng, data):
    return _replace_one(rng, _DIGITS, data, b"%d" % rng.choice(_NUMBERS))


def _json_value(rng, data):
    if rng.random() < 0.3:
        return _replace_one(rng, _TEXT, data, json.dumps(odd_text(rng, "%RETRY%")).encode())
    # Python refuses to read or to write a number of over 4,300 digits.
    value = rng.choice([*_OTHER_VALUES, b"9" * 4400, b"[" * 1100 + b"]" * 1100])
    return _replace_one(rng, _VALUE, data, value)


def _replace_one(rng, pattern, data, replacement):
    if not (found := list(pattern.finditer(data))):
        return None
    start, end = rng.choice(found).span()
    return data[:start] + replacement + data[end:]


def _parts(rng, data):
    parts = data.split(CUT)
    at = rng.randrange(len(parts))
    cut_short = parts[at][: rng.randint(0, len(parts[at]))]
    parts[at : at + 1] = rng.choice(([], [cut_short], [parts[at], rng.choice(parts)]))
    return CUT.join(parts)
