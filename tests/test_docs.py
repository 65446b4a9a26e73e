"""The examples, and the code in the README and the docs, run as written."""

import inspect
import re
import runpy
from pathlib import Path

import pytest
from support import PROJECT_ROOT

import ridgeformula
from ridgeformula import RidgeError, datasets, load, ridge

PAGES = [PROJECT_ROOT / "README.md", *sorted((PROJECT_ROOT / "docs").glob("*.md"))]


def extract_code(page):
    """Return the Python blocks and executable cells of ``page``, without cell options."""
    block_pattern = r"```(?:python|\{code-cell\})\n(?::[^\n]*\n)*(.*?)```"
    return "\n".join(re.findall(block_pattern, page.read_text("utf-8"), re.DOTALL))


@pytest.mark.parametrize("page", [*filter(extract_code, PAGES)], ids=lambda page: page.name)
def test_page_code_runs(page):
    Path("page.py").write_text(extract_code(page), "utf-8")
    assert runpy.run_path("page.py")["ridge"] is ridgeformula.ridge


@pytest.mark.parametrize(
    "script", sorted((PROJECT_ROOT / "examples").glob("*.py")), ids=lambda path: path.name
)
def test_example_script_runs(script, capsys):
    runpy.run_path(str(script))
    output = capsys.readouterr().out
    assert output
    for name in re.findall(r"\w+\.(?:png|html|tex|json)\b", output):
        assert Path(name).stat().st_size > 500


@pytest.mark.parametrize("name", ridgeformula.__all__)
def test_public_names_are_documented(name):
    public_object = getattr(ridgeformula, name)
    members = vars(public_object).items() if inspect.isclass(public_object) else []
    assert public_object.__doc__ and all(
        member.__doc__ for member_name, member in members if member_name[0] != "_"
    )


def parse_methods_table():
    """Map each method in docs/objects.md to its cells for a path, curve, fit and loaded fit."""
    lines = (PROJECT_ROOT / "docs" / "objects.md").read_text("utf-8").splitlines()
    rows = [line.split("|")[1:-1] for line in lines if line.startswith("| `")]
    return {
        method: [cell.strip() for cell in cells]
        for methods, _, *cells in rows
        for method in re.findall(r"`(\w+)`", methods)
    }


@pytest.mark.parametrize(
    ("column_index", "class_name"), [*enumerate(["RidgePath", "CrossValidation", "RidgeFit"])]
)
def test_methods_table_lists_exactly_the_public_methods(column_index, class_name):
    members = inspect.getmembers(getattr(ridgeformula, class_name), inspect.isfunction)
    public_methods = {method for method, _ in members if not method.startswith("_")}
    assert {
        method for method, cells in parse_methods_table().items() if cells[column_index]
    } == public_methods


@pytest.mark.parametrize("sensitive", [False, True])
def test_methods_table_matches_loaded_fit_capabilities(sensitive):
    patients = datasets.load("BrainCancer")
    arguments_by_method = {
        **dict.fromkeys(["predict", "score", "assess", "survival"], (patients,)),
        **dict.fromkeys(["report", "save"], ("output_file",)),
        "effect": ("ki",),
    }

    def is_supported(method):
        response = "Surv(time, status)" if method == "survival" else "gtv"
        fit = ridge(f"{response} ~ ki + sex", patients).at(0.1)
        loaded_fit = load(fit.save("fit.json", sensitive=sensitive))
        try:
            getattr(loaded_fit, method)(*arguments_by_method.get(method, ()))
        except RidgeError:
            return False
        return True

    cells = {
        method: loaded_cell
        for method, (*_, fit_cell, loaded_cell) in parse_methods_table().items()
        if fit_cell
    }
    documented_support = {
        method: cell == "✓" or (sensitive and "sensitive" in cell) for method, cell in cells.items()
    }
    assert {method: is_supported(method) for method in cells} == documented_support
