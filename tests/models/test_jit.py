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


def test_a_change_in_another_file_is_never_served_from_a_stale_cache(tmp_path):
    (tmp_path / "caller.py").write_text(CALLER)
    for factor in "2.0", "30.0":
        (tmp_path / "callee.py").write_text(CALLEE.format(factor))
        output = subprocess.check_output([sys.executable, tmp_path / "caller.py"], text=True)
        assert output.strip() == factor
