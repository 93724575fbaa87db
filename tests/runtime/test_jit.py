import subprocess
import sys

CALLER = """
from clusterjury.runtime.jit import kernel
from callee import amount

@kernel
def doubled():
    return 2 * amount()
"""
CALLEE = """
from clusterjury.runtime.jit import helper

@helper
def amount():
    return {}
"""


def test_editing_a_callee_in_another_file_recompiles_its_caller(tmp_path):
    (tmp_path / "caller.py").write_text(CALLER)
    line = [sys.executable, "-B", "-c", "import caller; print(caller.doubled())"]
    for amount in (1, 21):
        (tmp_path / "callee.py").write_text(CALLEE.format(amount))
        assert int(subprocess.check_output(line, cwd=tmp_path)) == 2 * amount
