import re
from pathlib import Path

from siltmq._errors import ErrorCode

CODES = Path(__file__).parents[2] / "src/siltmq/_kernels/codes.pxd"


def test_the_kernels_number_errors_as_python_does():
    declared = re.findall(r"(\w+) = (\S+)", CODES.read_text())
    assert declared
    assert declared == [(name, str(ErrorCode[name].value)) for name, _ in declared]
