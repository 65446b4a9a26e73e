"""Constructs the solver that ``dispatch`` selects."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

from ridgeformula.data.chunked import ChunkedData
from ridgeformula.data.in_memory import InMemoryData
from ridgeformula.solvers import dispatch
from ridgeformula.solvers.glm.cox_solver import CoxSolver
from ridgeformula.solvers.glm.glm_solver import GlmSolver
from ridgeformula.solvers.glm.likelihood_solver import LikelihoodSolver
from ridgeformula.solvers.interface import ColumnSolver, Solver
from ridgeformula.solvers.least_squares.gram_solver import GramSolver
from ridgeformula.solvers.least_squares.matrix_free_solver import MatrixFreeSolver
from ridgeformula.solvers.standardization import ProblemSpec, Standardization
from ridgeformula.solvers.wide.reduced_solver import ReducedSolver


def create_solver(chunked_data: ChunkedData, spec: ProblemSpec) -> Solver:
    if not isinstance(chunked_data, InMemoryData):
        return _create_column_solver(chunked_data, spec)
    model_data = chunked_data.model_data
    should_reduce = dispatch.should_reduce_to_row_space(model_data.x, spec)
    should_use_matrix_free = dispatch.should_use_matrix_free(model_data.x, spec)
    if not (should_reduce or should_use_matrix_free):
        return _create_column_solver(chunked_data, spec)

    standardization = Standardization.from_rows(chunked_data, spec)
    if not should_reduce:
        return MatrixFreeSolver(
            model_data,
            standardization,
            partial(GramSolver.from_rows, chunked_data, spec),
            is_reduced=False,
        )
    create_reduced_solver = partial(
        ReducedSolver.from_data, model_data, standardization, _create_column_solver
    )
    if should_use_matrix_free:
        return MatrixFreeSolver(model_data, standardization, create_reduced_solver, is_reduced=True)
    if dispatch.should_reduce_each_fold(model_data.x, spec):
        return create_reduced_solver()
    return replace(
        create_reduced_solver(),
        unreduced_solver=_get_newton_class(spec)(chunked_data, standardization),
    )


def _create_column_solver(chunked_data: ChunkedData, spec: ProblemSpec) -> ColumnSolver:
    if dispatch.is_linear_problem(spec):
        return GramSolver.from_rows(chunked_data, spec)
    return _get_newton_class(spec).from_rows(chunked_data, spec)


def _get_newton_class(spec: ProblemSpec) -> type[LikelihoodSolver]:
    return CoxSolver if spec.family.has_risk_sets else GlmSolver
