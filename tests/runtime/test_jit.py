import os
import subprocess
import sys

import pytest

SOURCES = {
    "__init__": "",
    "caller": """
from clusterjury.runtime.jit import kernel
from package import (
    callee,
)

@kernel
def doubled():
    return 2 * callee.amount()
""",
    "callee": """
from clusterjury.runtime.jit import helper
from package.constants import AMOUNT

@helper
def amount():
    return AMOUNT + 0
""",
    "constants": "AMOUNT = 1",
    "unrelated": "OTHER = 1",
}
FULL_DISK = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (500, 500))"
CHANGED_NUMBA = "import numba; del numba.core.dispatcher.Dispatcher.enable_caching"


@pytest.fixture
def package(tmp_path):
    (folder := tmp_path / "package").mkdir()
    for name, source in SOURCES.items():
        (folder / f"{name}.py").write_text(source)
    return folder


def outcome(package, before="pass", **environment):
    """The kernel's value in a new process, and whether it had to be compiled."""
    code = f"{before}; from package import unrelated, caller; print(caller.doubled())"
    done = subprocess.run(
        [sys.executable, "-B", "-c", code],
        cwd=package.parent,
        env=os.environ | {"NUMBA_CACHE_DIR": str(package.parent / "cache")} | environment,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    return int(done.stdout), "compiling" in done.stderr


def test_only_edits_to_what_a_kernel_imports_recompile_it_and_nothing_piles_up(package):
    assert outcome(package) == (2, True)
    (home,) = (package.parent / "cache").iterdir()
    (abandoned := home / ".0123.kernel").mkdir()
    os.utime(abandoned, (0, 0))
    (package / "unrelated.py").write_text("OTHER = 2")
    assert outcome(package) == (2, False)
    (package / "constants.py").write_text("AMOUNT = 20")
    assert outcome(package) == (40, True)
    (package / "callee.py").write_text(SOURCES["callee"].replace("+ 0", "+ 1"))
    assert outcome(package) == (42, True)
    assert len(list(home.iterdir())) == 1


@pytest.mark.skipif(os.name != "posix", reason="needs resource limits")
@pytest.mark.parametrize("trouble", [FULL_DISK, CHANGED_NUMBA])
def test_a_cache_that_cannot_work_costs_only_a_compilation(package, trouble):
    assert outcome(package, trouble)[0] == 2
    assert not list((package.parent / "cache").glob("*/*"))


def test_kernels_run_as_python_when_numba_is_told_so(package):
    assert outcome(package, NUMBA_DISABLE_JIT="1") == (2, False)
