"""What the benchmarks share. Import it first: it holds linear algebra to one thread."""

import os

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import gc
import multiprocessing
import resource
import subprocess
import sys
import time
import traceback
from pathlib import Path

import pandas as pd

# A child's peak memory starts at its parent's, so a small process stands between the two.
_MEASURE = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1000)
"""


def timed(function):
    """The result of a call, and the seconds it took."""
    gc.collect()
    start = time.perf_counter()
    return function(), time.perf_counter() - start


def show(title, rows):
    table = pd.DataFrame(list(rows))
    number = lambda x: f"{x:,.0f}" if abs(x) >= 1000 else f"{x:.3g}"  # noqa: E731
    print(f"\n{title}\n{table.to_string(index=False, float_format=number, na_rep='')}", flush=True)


def in_child(function):
    """The seconds of a call and the megabytes that it adds, in a fork, so no cache outlives it."""
    reader, writer = multiprocessing.Pipe(duplex=False)
    if not (child := os.fork()):
        try:
            gc.collect()
            before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
            seconds = timed(function)[1]
            writer.send(
                (seconds, (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) / 1000)
            )
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(0)
    writer.close()
    os.waitpid(child, 0)
    return reader.recv()


def command(*arguments, **environment):
    """The seconds, the peak megabytes and the error stream of a command, which must succeed."""
    whole = [sys.executable, "-c", _MEASURE, *map(str, arguments)]
    done = subprocess.run(whole, env=os.environ | environment, text=True, capture_output=True)
    if done.returncode:
        raise RuntimeError(done.stderr)
    return *map(float, done.stdout.split()), done.stderr


def environment(name, python, packages):
    """The Python of a peer's own environment, which is made once."""
    folder = Path(".peers", name).resolve()
    if not (folder / "ready").exists():
        subprocess.check_call([python, "-m", "venv", folder])
        subprocess.check_call([folder / "bin/pip", "install", "-q", *packages.split()])
        (folder / "ready").touch()
    return folder / "bin/python"


def target(work, ratio, bound, at_least=True):
    """A row of the closing table."""
    wanted = f"{'≥' if at_least else '≤'} {bound:g}"
    return {
        "work": work,
        "ratio": ratio,
        "target": wanted,
        "met": ratio >= bound if at_least else ratio <= bound,
    }
