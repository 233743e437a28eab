"""Processes on the local cores."""

import multiprocessing
import sys
from concurrent.futures import ProcessPoolExecutor

# A fork starts with everything imported and compiled, and does not run the user's script again.
START_METHOD = "fork" if sys.platform == "linux" else None


def local_pool(workers: int | None = None) -> ProcessPoolExecutor:
    return ProcessPoolExecutor(workers, multiprocessing.get_context(START_METHOD))
