import os
import re
import subprocess
import sys

import numba

from posology.models.compiled.jit import kernel_part
from posology.models.compiled.linking import OncePerCaller

CALLER = """
import pytensor, pytensor.tensor as pt
from far.callee import factor
from posology.models.compiled.jit import KernelOp, kernel

@kernel
def scaled(x):
    return x * factor()

class Scaled(KernelOp):
    compute = staticmethod(scaled)
    shapes = staticmethod(lambda x: [x])
    takes = gives = (("float64", 1),)

x = pt.vector()
print(pytensor.function([x], Scaled()(x), mode="NUMBA")([1.0])[0])
"""
CALLEE = """
from far.numbers import SIZE
from posology.models.compiled.jit import kernel

@kernel
def factor():
    return {} * SIZE
"""


def test_a_change_in_another_folder_is_compiled_anew_and_only_compiling_is_announced(tmp_path):
    (tmp_path / "caller.py").write_text(CALLER)
    (tmp_path / "far").mkdir()
    env = os.environ | {"PYTENSOR_FLAGS": f"base_compiledir={tmp_path}"}
    for factor, size, compiles in (2.0, 1, True), (30.0, 1, True), (30.0, 10, True), (30.0, 10, 0):
        if compiles:
            (tmp_path / "far/callee.py").write_text(CALLEE.format(factor))
            (tmp_path / "far/numbers.py").write_text(f"SIZE = {size}")
        done = subprocess.run(
            [sys.executable, "caller.py"], cwd=tmp_path, env=env, text=True, capture_output=True
        )
        assert float(done.stdout) == factor * size
        assert done.stderr.count("posology is compiling") == compiles


@kernel_part
def fibonacci(n):
    """It cannot be inlined."""
    return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)


def test_a_kernel_keeps_its_own_copy_of_a_part():
    """Numba's copies share one name, so each caller would use whichever was loaded first."""

    caller = numba.njit(lambda n: fibonacci(n), pipeline_class=OncePerCaller)
    assert caller(10) == 55
    (code,) = caller.inspect_llvm().values()
    assert re.findall(r"define (\w+) [^(]*fibonacci", code) == ["internal"]


def test_importing_needs_no_folder_that_can_be_written(tmp_path):
    """A home under a file cannot be made, even by root, and numba is told to cache only there."""
    (tmp_path / "file").touch()
    env = {name: x for name, x in os.environ.items() if not name.startswith(("XDG", "PYTENSOR"))}
    env |= {"HOME": f"{tmp_path}/file/home", "NUMBA_CACHE_LOCATOR_CLASSES": "UserWideCacheLocator"}
    subprocess.run([sys.executable, "-c", "import posology.reports"], env=env, check=True)
