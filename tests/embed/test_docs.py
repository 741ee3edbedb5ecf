import re
import subprocess
import sys
from pathlib import Path

PAGE = (Path(__file__).parents[2] / "docs/python.md").read_text()
PROGRAM, TEST = re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)


def test_the_example_program_runs():
    assert subprocess.run([sys.executable, "-c", PROGRAM], timeout=60).returncode == 0


def test_the_example_test_passes_in_a_project_with_no_configuration(tmp_path):
    (tmp_path / "test_example.py").write_text(TEST)
    command = [sys.executable, "-m", "pytest", "--strict-markers"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=60)
    assert "1 passed" in result.stdout
