"""Data for the examples, from *An Introduction to Statistical Learning*.

The book is by James, Witten, Hastie, Tibshirani and Taylor. The files are from their ISLP package,
whose licence is in the NOTICE file here.
"""

from importlib import resources

import pandas as pd

from ridgeformula.errors import check_choice

__all__ = ["load"]

DATASET_NAMES = ("BrainCancer", "Credit", "Hitters", "Khan", "Wage")


def load(name: str) -> pd.DataFrame:
    """Load a bundled data set.

    Parameters
    ----------
    name : str
        One of these:

        - ``"BrainCancer"``: the survival in months of 88 patients with brain tumours.
        - ``"Credit"``: the simulated card balances of 400 customers, indexed by ``ID``.
        - ``"Hitters"``: the 1986 statistics and 1987 salaries of 322 baseball players.
        - ``"Khan"``: the type of 83 tumours, and their expression of 2,308 genes. The first 63
          rows are the study's training set.
        - ``"Wage"``: the wages of 3,000 men in the Mid-Atlantic states, in thousands of dollars.

    Returns
    -------
    pandas.DataFrame

    Examples
    --------
    >>> from ridgeformula import datasets
    >>> datasets.load("Hitters").shape
    (322, 20)
    """
    check_choice("name", name, DATASET_NAMES)
    with resources.files(__name__).joinpath(f"{name}.csv").open("rb") as file:
        return pd.read_csv(file, index_col="ID" if name == "Credit" else None)
