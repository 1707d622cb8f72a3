"""Imports point one way: down the list of layers."""

import ast
from pathlib import Path

import pytest

import polars_gini

PACKAGE = Path(polars_gini.__file__).parent
LAYERS = [
    ["__main__"],
    ["cli"],
    ["__init__"],
    ["plot", "sklearn", "distributed"],
    ["expressions", "namespace"],
    ["tables"],
    ["_reading"],
    ["_execution"],
    ["_counting"],
    ["_chance"],
    ["_scoring"],
    ["_request"],
    ["_cells"],
]
DEPTH = {name: depth for depth, names in enumerate(LAYERS) for name in names}


def layers_imported_by(path):
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            for alias in node.names:
                package, layer, *_ = f"{prefix}{alias.name}.".split(".")
                if package == "polars_gini":
                    yield layer if layer in DEPTH else "__init__"


@pytest.mark.parametrize(
    "layer", sorted({p.stem for p in PACKAGE.glob("*") if p.stem not in ("__pycache__", "py")})
)
def test_no_import_points_up(layer):
    for path in [*PACKAGE.glob(f"{layer}.py"), *PACKAGE.glob(f"{layer}/**/*.py")]:
        above = {name for name in layers_imported_by(path) if DEPTH[name] < DEPTH[layer]}
        assert not above, path
