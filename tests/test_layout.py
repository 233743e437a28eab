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


@pytest.mark.parametrize(
    ("layer", "insides"),
    [
        ("inference", r"solver\.(kalman|marginal|subjects|censored|truncated|leave_out)"),
        ("reports", r"\.(beliefs|curves|form|rows|profiles)\b|(result|trial|fit)\.posterior"),
    ],
)
def test_a_layer_asks_only_the_face_of_the_one_below(layer, insides):
    assert not [x for x in (ROOT / layer).rglob("*.py") if re.search(insides, x.read_text())]
