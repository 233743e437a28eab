"""Compiled graphs, kernel caches and vector maths."""

import os
from pathlib import Path
from tempfile import TemporaryDirectory

# PyTensor must have a folder to write to on import. A later flag of the user's own prevails.
if not any(os.access(Path(x).expanduser(), os.W_OK) for x in ("~", "~/.pytensor")):
    _CACHE = TemporaryDirectory(prefix="posology-")
    _FLAGS = os.getenv("PYTENSOR_FLAGS", "")
    os.environ["PYTENSOR_FLAGS"] = f"base_compiledir={_CACHE.name},{_FLAGS}"
