import os
import subprocess
import sys

CALLER = """
import pytensor, pytensor.tensor as pt
from callee import factor
from posology.models.jit import KernelOp, kernel

@kernel
def scaled(x):
    return x * factor()

class Scaled(KernelOp):
    compute = staticmethod(scaled)
    takes = gives = (("float64", 1),)

x = pt.vector()
print(pytensor.function([x], Scaled()(x), mode="NUMBA")([1.0])[0])
"""
CALLEE = "from posology.models.jit import kernel\n@kernel\ndef factor():\n    return {}\n"


def test_a_change_in_another_file_is_compiled_anew_and_only_compiling_is_announced(tmp_path):
    (tmp_path / "caller.py").write_text(CALLER)
    env = os.environ | {"PYTENSOR_FLAGS": f"base_compiledir={tmp_path}"}
    for factor, compiles in ("2.0", True), ("30.0", True), ("30.0", False):
        if compiles:
            (tmp_path / "callee.py").write_text(CALLEE.format(factor))
        done = subprocess.run(
            [sys.executable, "caller.py"], cwd=tmp_path, env=env, text=True, capture_output=True
        )
        assert done.stdout.strip() == factor
        assert done.stderr.count("posology is compiling") == compiles
