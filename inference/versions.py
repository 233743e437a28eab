"""What a saved fit or a report needs to be reproduced."""

from importlib.metadata import version


def versions() -> dict[str, str]:
    packages = ("posology", "pymc", "pytensor", "numba", "numpy", "arviz", "xarray")
    return {name: version(name) for name in packages}
