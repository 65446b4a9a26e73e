"""Imports follow the layers of docs/code.md, and each name has one definition."""

import ast
import collections
import graphlib
import re

import pytest
from support import PROJECT_ROOT

PACKAGE = PROJECT_ROOT / "ridgeformula"
SOURCES = {
    ".".join(path.relative_to(PACKAGE).with_suffix("").parts).removesuffix(".__init__"): text
    for path in PACKAGE.rglob("*.py")
    for text in [path.read_text("utf-8")]
}
# A layer may import the earlier ones. Packages in one tuple may not import each other.
LAYERS = [
    ("errors", "additive", "arrays"),
    ("progress",),
    ("memory", "parallel"),
    ("formula",),
    ("data",),
    ("design",),
    ("families",),
    ("metrics",),
    ("solvers",),
    ("solvers.least_squares", "solvers.newton"),
    ("solvers.glm",),
    ("solvers.wide",),
    ("solvers.factory",),
    ("selection",),
    ("model",),
    ("inference",),
    ("persistence", "text"),
    ("plots",),
    ("report",),
    ("results",),
    ("fitting", "datasets"),
    ("sklearn", "__init__"),
]
LAYER_INDICES = {package: index for index, layer in enumerate(LAYERS) for package in layer}


def get_package(module):
    """Return the most specific entry of ``LAYERS`` that contains ``module``."""
    subpackage = ".".join(module.split(".")[:2])
    return subpackage if subpackage in LAYER_INDICES else module.split(".")[0]


def find_imports(module):
    """Include the imports inside functions, and those for type checking only."""
    imports = set()
    for node in ast.walk(ast.parse(SOURCES[module])):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("ridgeformula"):
            parent = node.module.removeprefix("ridgeformula").removeprefix(".")
            children = {f"{parent}.{alias.name}".removeprefix(".") for alias in node.names}
            imports |= {child if child in SOURCES else parent for child in children}
    return imports & SOURCES.keys()


IMPORTS = {module: find_imports(module) for module in SOURCES}
PACKAGE_IMPORTS = {
    (get_package(module), get_package(imported))
    for module, imports in IMPORTS.items()
    for imported in imports
    if get_package(module) != get_package(imported)
}


def test_imports_follow_the_layers():
    violations = {
        (importer, imported)
        for importer, imported in PACKAGE_IMPORTS
        if LAYER_INDICES[imported] >= LAYER_INDICES[importer]
    }
    assert not violations


def test_imports_have_no_cycle():
    assert len([*graphlib.TopologicalSorter(IMPORTS).static_order()]) == len(SOURCES)


def test_optimizer_does_not_import_families():
    assert ("solvers.newton", "families") not in PACKAGE_IMPORTS


def test_only_the_solvers_import_a_concrete_solver():
    concrete = {"solvers.least_squares", "solvers.newton", "solvers.glm", "solvers.wide"}
    importers = {importer for importer, imported in PACKAGE_IMPORTS if imported in concrete}
    assert importers <= {*concrete, "solvers.factory"}


@pytest.mark.parametrize(
    ("pattern", "allowed_packages"),
    [
        (r"""["']dask["']|is_dask|PartitionedData[(,]|DaskSource""", {"data", "model"}),
        (r"family\.(name|link_name) (==|!=|in|not in) ", {"families"}),
        (r"(isinstance|issubclass|type)\([\w.]*family\b", {"families", "metrics"}),
    ],
)
def test_type_checks_stay_in_their_packages(pattern, allowed_packages):
    packages = {get_package(module) for module, text in SOURCES.items() if re.search(pattern, text)}
    assert packages <= allowed_packages


def test_each_module_level_name_is_defined_once():
    modules_by_name = collections.defaultdict(list)
    for module, text in SOURCES.items():
        for node in ast.parse(text).body:
            if isinstance(node, ast.ClassDef | ast.FunctionDef):
                modules_by_name[node.name].append(module)
            elif isinstance(node, ast.Assign | ast.AnnAssign) and "TypeVar(" not in ast.unparse(
                node
            ):
                target = node.target if isinstance(node, ast.AnnAssign) else node.targets[0]
                modules_by_name[ast.unparse(target)].append(module)
    duplicates = {name: modules for name, modules in modules_by_name.items() if len(modules) > 1}
    assert duplicates.keys() <= {"load", "__all__"}, duplicates  # Both `load` are public names.


def test_code_map_names_every_package_and_only_existing_files():
    page = (PROJECT_ROOT / "docs" / "code.md").read_text("utf-8")
    packages = {
        path.parent.relative_to(PACKAGE).as_posix() for path in PACKAGE.rglob("*/__init__.py")
    }
    assert packages <= set(re.findall(r"`([\w/]+?)/?`", page))
    paths = re.findall(r"`(\w+/[\w/]+\.py)`", page)
    assert paths and all(
        (PACKAGE / path).exists() or (PROJECT_ROOT / path).exists() for path in paths
    )
