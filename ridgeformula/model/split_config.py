"""The arguments of ``cv`` that determine the folds, and their description for summaries."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ridgeformula.arrays import IntArray
from ridgeformula.data.splits import KFoldSplits
from ridgeformula.errors import RidgeError, check_fraction, format_values, validate_integer
from ridgeformula.model.capabilities import Feature
from ridgeformula.selection import folds

MAX_REPEATS = 1_000
MAX_SEED = 2**63
MAX_R_INTEGER = 2**31 - 1


@dataclass(frozen=True)
class SplitConfig:
    """The configuration for assigning rows to folds.

    ``label_argument`` is whichever of "foldid", "groups" and "time" was passed, and ``labels`` is
    its value. If none was, it is "", and the folds are random unless ``splits`` is set.
    """

    nfolds: int
    label_argument: str
    labels: Any
    initial_fraction: float
    splits: Any
    repeats: int
    seed: int
    r_seed: int | None

    @classmethod
    def from_arguments(
        cls, nfolds: Any, repeats: Any, seed: Any, initial: Any, **fold_arguments: Any
    ) -> SplitConfig:
        """Validate the arguments. ``fold_arguments`` has foldid, groups, time, splits, r_seed."""
        passed_names = [name for name, value in fold_arguments.items() if value is not None]
        is_group_splitter = passed_names == ["groups", "splits"] and hasattr(
            fold_arguments["splits"], "split"
        )
        if len(passed_names) > 1 and not is_group_splitter:
            raise RidgeError(
                f"{' and '.join(passed_names)} each determine the folds. Pass only one."
            )
        repeats = validate_integer("repeats", repeats, 1, MAX_REPEATS)
        if repeats > 1 and not {*passed_names} <= {"groups", "r_seed"}:
            raise RidgeError(f"repeats needs random folds, and {passed_names[-1]} fixes them.")
        check_fraction("initial", initial)
        if seed is None:
            seed = np.random.default_rng().integers(MAX_R_INTEGER)
        if (r_seed := fold_arguments["r_seed"]) is not None:
            r_seed = validate_integer("r_seed", r_seed, -MAX_R_INTEGER, MAX_R_INTEGER)
        label_argument = next(
            (name for name in passed_names if name in ("foldid", "groups", "time")), ""
        )
        return cls(
            nfolds=validate_integer("nfolds", nfolds, 2, MAX_R_INTEGER),
            label_argument=label_argument,
            labels=fold_arguments.get(label_argument),
            initial_fraction=initial,
            splits=fold_arguments["splits"],
            repeats=repeats,
            seed=validate_integer("seed", seed, 0, MAX_SEED),
            r_seed=r_seed,
        )

    @property
    def seeds(self) -> list[list[int]]:
        return [[self.seed, repeat] for repeat in range(self.repeats)]

    @property
    def required_features(self) -> list[Feature]:
        """The features that the fit must support for this configuration."""
        requirements = {
            Feature.PREDEFINED_SPLITS: self.splits is not None,
            Feature.R_FOLDS: self.r_seed is not None,
            Feature.PER_ROW_VALUES: not isinstance(self.labels, str | None),
        }
        return [feature for feature, is_required in requirements.items() if is_required]

    @property
    def has_independent_rows(self) -> bool:
        return self.splits is None and self.label_argument in ("", "foldid")

    @property
    def is_shuffled(self) -> bool:
        if self.splits is not None:
            return bool(getattr(self.splits, "shuffle", False))
        return self.label_argument in ("", "groups")

    def check_row_count(self, row_count: int) -> None:
        """Raise ``RidgeError`` if there are more random folds than rows of positive weight."""
        if self.splits is None and not self.label_argument and self.nfolds > row_count:
            raise RidgeError(
                f"nfolds={self.nfolds:,} is more than the {row_count:,} rows. Use fewer folds, or "
                "loo()."
            )

    def assign_label_folds(self, label_counts: IntArray) -> tuple[KFoldSplits, list[IntArray]]:
        """Return the splits and each repeat's fold ID per label, from the labels' row counts."""
        if self.label_argument == "time":
            period_ids = folds.assign_time_folds(self.nfolds, label_counts, self.initial_fraction)
            return KFoldSplits(self.nfolds + 1, is_forward_chaining=True), [period_ids]
        if self.label_argument == "groups":
            return KFoldSplits(self.nfolds), [
                folds.assign_group_folds(seed, self.nfolds, label_counts) for seed in self.seeds
            ]
        if len(label_counts) < 2:
            raise RidgeError(
                f"foldid must have at least 2 distinct values, not {len(label_counts)}."
            )
        return KFoldSplits(len(label_counts)), [np.arange(len(label_counts))]

    def describe_method(self, fold_count: int, is_stratified: bool) -> str:
        if self.splits is not None:
            return f"validation on {fold_count} given split(s)"
        column_suffix = f" {self.labels!r}" if isinstance(self.labels, str) else ""
        seed_description = (
            f"seed {self.seed}" if self.r_seed is None else f"R's set.seed({self.r_seed})"
        )
        method_details = {
            "": f"stratified, {seed_description}" if is_stratified else seed_description,
            "foldid": f"folds{column_suffix} as given",
            "groups": f"groups{column_suffix} kept together, {seed_description}",
            "time": f"forward in time{column_suffix}, after the first {self.initial_fraction:.0%}",
        }[self.label_argument]
        if self.repeats > 1:
            method_details += f", {self.repeats} repeats"
        return f"{fold_count}-fold cross-validation ({method_details})"


def to_sortable_index(argument_name: str, labels: pd.Series[Any]) -> pd.Index[Any]:
    """Return ``labels`` as an index whose sort order does not depend on their dtype."""
    label_index: pd.Index[Any] = pd.Index(labels.array)
    if isinstance(label_index, pd.CategoricalIndex):
        is_ordered_time = argument_name == "time" and labels.cat.ordered
        label_index = (
            pd.Index(label_index.codes)
            if is_ordered_time
            else label_index.categories.take(label_index.codes)
        )
    if argument_name == "time" and any(isinstance(label, str) for label in label_index[:1]):
        raise RidgeError(
            f"time is text, such as {format_values(label_index, 2)}, whose sort order may not be "
            "chronological. Convert it with pandas.to_datetime, or to numbers."
        )
    return label_index
