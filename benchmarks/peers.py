"""Time other libraries on the same task: 100 penalties, 10 folds, and the fit at the best one.

Each runs in a separate process, on a prebuilt matrix, at its default tolerance. The Python peers
receive standardised columns, and do not standardise again in each fold. Set RSCRIPT, or a variable
such as ADELIE_PYTHON, to use a peer from another environment. For Cox regression, y has a time
column and a status column.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from scipy import sparse
from timing import measure_seconds

NOT_INSTALLED, NOT_SUPPORTED, TIMED_OUT = "not installed", "no such model", "stopped"
RSCRIPT = os.environ.get("RSCRIPT", "Rscript")


def prepare_himalaya(x, y, family, lambdas):
    from himalaya.kernel_ridge import KernelRidgeCV
    from himalaya.ridge import RidgeCV

    if family != "gaussian" or sparse.issparse(x):
        return None
    estimator_class = KernelRidgeCV if x.shape[1] > len(y) else RidgeCV
    return lambda: estimator_class(alphas=lambdas * len(y), cv=10, fit_intercept=True).fit(x, y)


def prepare_adelie(x, y, family, lambdas):
    import prepare_adelie as ad

    x = ad.matrix.sparse(x) if sparse.issparse(x) else np.asfortranarray(x)
    if family == "cox":
        glm = ad.glm.cox(np.zeros(len(y)), *y.T)
    else:
        glm = getattr(ad.glm, family)(
            np.eye(int(y.max()) + 1)[y.astype(int)] if family == "multinomial" else y
        )
    options = {"alpha": 0.0, "n_threads": os.cpu_count(), "progress_bar": False}
    min_ratio = lambdas[-1] / lambdas[0]
    return lambda: ad.cv_grpnet(x, glm, n_folds=10, min_ratio=min_ratio, seed=0, **options).fit(
        x, glm, **options
    )


def prepare_glum(x, y, family, lambdas):
    from glum import GeneralizedLinearRegressorCV

    if family in ("multinomial", "cox"):
        return None
    return lambda: GeneralizedLinearRegressorCV(
        family=family, l1_ratio=0, alphas=lambdas, cv=10
    ).fit(x, y)


def prepare_sklearn(x, y, family, lambdas):
    from sklearn import linear_model
    from sklearn.model_selection import GridSearchCV

    if family == "cox":
        return None
    if family == "gaussian":
        model = linear_model.RidgeCV(lambdas * len(y), cv=10)
    elif family == "poisson":
        model = GridSearchCV(linear_model.PoissonRegressor(), {"alpha": lambdas}, cv=10)
    else:
        model = linear_model.LogisticRegressionCV(
            Cs=1 / (lambdas * len(y)), cv=10, scoring="neg_log_loss"
        )
    return lambda: model.fit(x, y)


def prepare_sksurv(x, y, family, lambdas):
    """Use its path solver, which needs a positive ``l1_ratio``, and score by concordance."""
    if family != "cox":
        return None
    from sksurv.linear_model import CoxnetSurvivalAnalysis
    from sksurv.metrics import concordance_index_censored
    from sksurv.util import Surv

    outcomes, fold_ids = Surv.from_arrays(y[:, 1], y[:, 0]), np.arange(len(y)) % 10

    def fit_rows(row_mask):
        return CoxnetSurvivalAnalysis(l1_ratio=1e-6, alphas=lambdas).fit(
            x[row_mask], outcomes[row_mask]
        )

    def score_fold(test_mask):
        risks = x[test_mask] @ fit_rows(~test_mask).coef_
        return [
            concordance_index_censored(y[test_mask, 1] > 0, y[test_mask, 0], risk)[0]
            for risk in risks.T
        ]

    return lambda: ([score_fold(fold_ids == fold) for fold in range(10)], fit_rows(fold_ids >= 0))


def prepare_lifelines(x, y, family, lambdas):
    if family != "cox":
        return None
    import pandas as pd
    from lifelines import CoxPHFitter
    from lifelines.utils import k_fold_cross_validation

    frame = pd.DataFrame(x).add_prefix("x").assign(time=y[:, 0], status=y[:, 1])

    def cross_validate():
        models = [CoxPHFitter(penalizer=penalty) for penalty in lambdas]
        scores = k_fold_cross_validation(models, frame, "time", "status", k=10, seed=0)
        return models[np.mean(scores, axis=1).argmax()].fit(frame, "time", "status")

    return cross_validate


PYTHON_PEERS = {
    "himalaya": prepare_himalaya,
    "adelie": prepare_adelie,
    "glum": prepare_glum,
    "sklearn": prepare_sklearn,
    "sksurv": prepare_sksurv,
    "lifelines": prepare_lifelines,
}


def build_peer_matrix(frame):
    """Build the design matrix, which is sparse if it has more than 100 indicator columns."""
    factors = frame.select_dtypes("category")
    blocks = [frame.drop(columns=[*factors]).to_numpy()]
    for name in factors:
        blocks.append(
            sparse.eye_array(len(frame[name].cat.categories), format="csr")[
                frame[name].cat.codes.to_numpy()
            ][:, 1:]
        )
    if sum(block.shape[1] for block in blocks[1:]) > 100:
        return sparse.csc_matrix(sparse.hstack([sparse.csc_array(block) for block in blocks]))
    return np.hstack([blocks[0], *(block.toarray() for block in blocks[1:])])


def standardize_columns(x):
    if not sparse.issparse(x):
        return (x - x.mean(axis=0)) / x.std(axis=0)
    mean, mean_square = (np.asarray(matrix.mean(axis=0)).ravel() for matrix in (x, x.power(2)))
    return sparse.csc_matrix(x.multiply(1 / np.sqrt(mean_square - mean**2)))


def write_problem(problem_directory, x, y, **extra_arrays):
    matrix_arrays = (
        {"dense": x}
        if isinstance(x, np.ndarray)
        else {attribute: getattr(x, attribute) for attribute in ("data", "indices", "indptr")}
    )
    for name, array in (matrix_arrays | extra_arrays | {"y": y}).items():
        np.asarray(array, dtype=float).ravel("F").tofile(Path(problem_directory, name))


def run_r(*arguments):
    """Run Rscript in this script's directory, and return its standard output."""
    command, script_directory = [RSCRIPT, *arguments], Path(__file__).parent
    return subprocess.run(
        command, cwd=script_directory, check=True, capture_output=True, text=True
    ).stdout


def time_glmnet(x, y, family, **options):
    """Return the seconds taken, or a status string. problem.R reads ``options``."""
    try:
        run_r("-e", "library(glmnet)")
    except (FileNotFoundError, subprocess.CalledProcessError):
        return NOT_INSTALLED
    with tempfile.TemporaryDirectory() as problem_directory:
        write_problem(problem_directory, x, y, **options)
        return float(run_r("glmnet.R", problem_directory, family))


def time_python_peer(name, x, y, family, lambdas, timeout):
    """Return the seconds taken, or a status string. ``lambdas`` are scaled for a mean loss."""
    with tempfile.TemporaryDirectory() as problem_directory:
        write_problem(problem_directory, standardize_columns(x), y, lambdas=lambdas)
        python_executable = os.environ.get(f"{name.upper()}_PYTHON", sys.executable)
        command = [
            python_executable,
            "-W",
            "ignore",
            __file__,
            name,
            problem_directory,
            family,
            str(timeout),
        ]
        with subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True
        ) as child:
            if (status_line := child.stdout.readline().strip()) != "ready":  # Timing starts here.
                return status_line or "failed"
            try:
                child.wait(timeout)
            except subprocess.TimeoutExpired:
                child.kill()
                return TIMED_OUT
            return "failed" if child.returncode else float(child.stdout.read().split()[-1])


def _run_peer(name, problem_directory, family, timeout):
    arrays = {path.name: np.fromfile(path) for path in Path(problem_directory).iterdir()}
    if family == "cox":
        arrays["y"] = arrays["y"].reshape(-1, 2, order="F")
    if "dense" in arrays:
        x = arrays["dense"].reshape(len(arrays["y"]), -1, order="F")
    else:
        x = sparse.csc_matrix(
            (arrays["data"], arrays["indices"].astype(np.int32), arrays["indptr"].astype(np.int32))
        )
    try:
        run_benchmark = PYTHON_PEERS[name](x, arrays["y"], family, arrays["lambdas"])
    except ModuleNotFoundError:
        return print(NOT_INSTALLED)
    print("ready" if run_benchmark else NOT_SUPPORTED, flush=True)
    # Repeats end within twice their budget, so only a single run that is too slow times out.
    return run_benchmark and print(
        measure_seconds(run_benchmark, budget_seconds=min(3, float(timeout) / 2))
    )


if __name__ == "__main__":
    _run_peer(*sys.argv[1:])
