"""Ridge regression with R's formulas and glmnet's lambda path."""

from importlib.metadata import version

from ridgeformula import datasets
from ridgeformula.errors import RidgeError, RidgeWarning
from ridgeformula.fitting import ridge
from ridgeformula.results.comparison import compare
from ridgeformula.results.cross_validation import CrossValidation
from ridgeformula.results.fit import RidgeFit, load
from ridgeformula.results.path import RidgePath
from ridgeformula.text.summary import Summary

__version__ = version("ridgeformula")
__all__ = [
    "CrossValidation",
    "RidgeError",
    "RidgeFit",
    "RidgePath",
    "RidgeWarning",
    "Summary",
    "compare",
    "datasets",
    "load",
    "ridge",
]
