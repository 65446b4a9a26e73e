"""A path's tables, and results as Python objects."""

import pickle
import subprocess
import sys

import joblib
import nbformat
import pytest
from nbclient import NotebookClient
from support import assert_close, load_table

from ridgeformula import ridge


def test_path_tidy_and_glance():
    fit = ridge("Salary ~ .", load_table("hitters"), [10, 1])
    tidy_frame = fit.tidy().set_index(["term", "lambda"])
    assert tidy_frame.loc[("Hits", 1), "estimate"] == pytest.approx(fit.coef(1)["Hits"])
    assert tidy_frame.loc[("Hits", 1), "step"] == 2
    assert fit.glance().loc[0, "nulldev"] == pytest.approx(
        262 * load_table("hitters")["Salary"].var()
    )


@pytest.mark.parametrize(("response", "family"), [("y", "gaussian"), ("count", "poisson")])
@pytest.mark.parametrize("shape", ["tall", "wide"])
def test_results_survive_pickle_and_joblib(response, family, shape):
    data = load_table(shape).filter(regex=f"^(x|g$|{response}$)")
    cv = ridge(f"{response} ~ . + poly(x1, 2) + np.exp(x2 / 9)", data, family=family).cv()
    joblib.dump((cv, cv.at()), "cv.joblib")
    for restored_cv, fit in (pickle.loads(pickle.dumps((cv, cv.at()))), joblib.load("cv.joblib")):
        assert str(restored_cv.summary()) == str(cv.summary())
        assert_close(fit.predict(data), cv.predict(data), 1e-13)
        assert_close(restored_cv.path.cv(3).cvm, cv.path.cv(3).cvm)


def test_notebook_renders_every_result():
    setup_source = """from ridgeformula import datasets, ridge
(fit := ridge("Salary ~ .", datasets.load("Hitters")))"""
    sources = [setup_source, "fit.cv()", "fit.at('gcv')", "fit.cv().summary()", "fit.plot();"]
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(s) for s in sources])
    *results, plot = NotebookClient(notebook, kernel_name="python3").execute().cells
    assert all("<table" in cell.outputs[-1].data["text/html"] for cell in results)
    assert "image/png" in plot.outputs[-1].data


def test_import_does_not_load_optional_libraries():
    code = "import sys, ridgeformula; print(*{m.split('.')[0] for m in sys.modules})"
    process = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    )
    assert not {"matplotlib", "statsmodels", "sklearn", "dask", "polars"} & set(
        process.stdout.split()
    )
