import re
from pathlib import Path

import pytest

ROOT, LAYERS = Path(__file__).parents[1], ["data", "models", "inference", "reports", "cli"]


@pytest.mark.parametrize("layer", LAYERS)
def test_imports_point_one_way(layer):
    for path in (ROOT / layer).rglob("*.py"):
        to_the_top = r"\." * len(path.relative_to(ROOT).parts)
        used = re.findall(
            rf"(?:from {to_the_top}|from posology\.|import posology\.)(\w+)", path.read_text()
        )
        assert set(used) <= set(LAYERS[: LAYERS.index(layer)]), path
