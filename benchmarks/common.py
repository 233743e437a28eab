"""What the benchmarks share. Import it first: it holds linear algebra to one thread."""

import os

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import gc
import time

import pandas as pd


def timed(function):
    """The result of a call, and the seconds it took."""
    gc.collect()
    start = time.perf_counter()
    return function(), time.perf_counter() - start


def show(title, rows):
    table = pd.DataFrame(rows)
    number = lambda x: f"{x:,.0f}" if abs(x) >= 1000 else f"{x:.3g}"  # noqa: E731
    print(f"\n{title}\n{table.to_string(index=False, float_format=number)}", flush=True)
