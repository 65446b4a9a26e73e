"""The thresholds and batch sizes of the solvers.

They select a method or trade memory for speed, and never change a result by more than its
tolerance. Tolerances are defined beside their algorithms. ``benchmarks/thresholds.py`` times both
sides of the routing thresholds.
"""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class SolverConfig:
    """The defaults are tuned for speed. Tests pass other values to run a method on small data."""

    # Size limits

    # A matrix of this order takes 800 MB.
    max_decomposition_size: int = 10_000
    # The number of floats that the fits to all splits may cache.
    max_cached_floats: float = 2.5e8

    # Routing: least squares

    # Above this column count, Lanczos is usually faster than an eigendecomposition.
    lanczos_min_columns: int = 170
    # One step for each dimension completes a run, and costs about two decompositions.
    lanczos_steps_per_dimension: float = 1.0
    # Lanczos stores each unpenalized column as a dense vector.
    lanczos_max_unpenalized_columns: int = 400
    # Up to this many columns for each row, the primal system costs about as much as the dual.
    golub_kahan_max_aspect_ratio: float = 1.5
    # Above this count of sparse columns, conjugate gradients are faster than a decomposition.
    cg_min_columns: int = 450
    # The typical iteration count of conjugate gradients over a whole path.
    cg_path_iterations: int = 200
    # The Gram matrix is formed if it has at most this many entries for each entry of the design.
    gram_entries_per_dense_entry: float = 1 / 3
    gram_entries_per_sparse_entry: float = 3
    # A Gram matrix with a smaller fraction of stored entries counts as sparse.
    sparse_gram_max_density: float = 0.1
    # QR work is rows × columns². This much takes a few hundredths of a second.
    cheap_qr_work: float = 1e8
    # Above this work, QR is used only where the Gram matrix is not accurate.
    max_optional_qr_work: float = 1e11
    # The Lanczos steps, for each column of a dense design, that cost as much as its QR.
    lanczos_steps_per_qr_column: float = 0.2
    # Whether to use QR even where a Gram or kernel matrix would be accurate.
    force_qr: bool = False
    # Up to this column count, the eigenvalues determine how far below the grid `cv` searches.
    max_eigenvalue_search_columns: int = 250

    # Routing: row-space reduction of wide data

    # A dense design is reduced if it has more than this many columns for each row.
    reduction_min_aspect_ratio: float = 1.0
    # A sparse design is reduced only up to this many cells, since its covariance factor is dense.
    reduction_max_sparse_cells: float = 1e8
    # Above this row count, Lanczos is faster for least squares than reducing each fold.
    reduction_max_least_squares_rows: int = 60
    # Up to this column count, Newton iterations are fast without a reduction.
    reduction_min_newton_columns: int = 1_500
    # With fewer rows, and more columns for each row, reducing each fold is faster than sketching.
    fold_reduction_max_rows: int = 800
    fold_reduction_min_aspect_ratio: float = 10

    # Routing: Newton's method

    # Work is rows × columns × contrasts². Below it, a float32 copy of the design is not repaid.
    float32_min_work: float = 10_000
    # Sparse columns are densified unless they exceed both of these.
    sparse_min_columns: int = 64
    sparse_min_cells: int = 30_000
    # A sketch needs more rows and dense columns than this, and this many columns for each row.
    sketch_min_size: int = 150
    sketch_min_aspect_ratio: float = 0.5
    # Sketched fits get this many iterations, and one more for each so many rows. That costs about
    # as much as the fallback.
    sketch_base_iterations: int = 80
    sketch_rows_per_iteration: int = 8
    # Above this coefficient count, a multinomial's preconditioner is block diagonal by class.
    block_preconditioner_min_size: int = 500
    # Above this coefficient count, so is the Hessian of a fit that converges slowly.
    block_hessian_min_size: int = 3_000
    # Up to this coefficient count, a factorization costs less than an iteration.
    cheap_factorization_size: int = 400
    # The same for a reduced problem, whose few rows make iterations cheap.
    cheap_reduced_factorization_size: int = 100
    # A Hessian of higher order is usually sparse, and then costs no more.
    max_dense_hessian_size: int = 1_000
    # Above both of these, Cox regression approximates its Hessian. Work is rows × columns².
    cox_approximation_min_work: float = 1e9
    cox_approximation_min_sparse_columns: int = 200
    # Above this column count, products with the design cost more than the risk-set sums, and so
    # all splits share them.
    cox_shared_product_min_columns: int = 500
    # Above this row count, Cox regression's held-out loss is interpolated along the path.
    joint_loss_interpolation_min_rows: float = 2_000

    # Routing: sparse Hessians

    # The largest Schur complement that is factorized as a dense matrix.
    max_dense_schur_size: int = 1_500
    # A larger one is formed if that takes at most this many products for each Hessian entry.
    max_schur_products_per_entry: int = 30
    # A second factor is eliminated if it has this many levels, and a quarter of the columns left.
    nested_schur_min_levels: int = 100
    # Up to this order, a dense factorization is faster than slicing a sparse matrix.
    max_densified_hessian_size: int = 400
    # Off-diagonal blocks are densified up to this many cells, or above this density.
    max_densified_block_cells: int = 100_000
    dense_block_min_density: float = 0.1

    # Batch sizes

    # The design cells in one chunk of rows: 4 MB, which stay in the CPU cache.
    chunk_cells: int = 2**19
    # The Gram matrix entries of the folds in one Lanczos run, which then stay in the CPU cache.
    gram_batch_cells: int = 2**20
    # The splits in one matrix-free run. A product gains little speed from more vectors.
    split_batch_size: int = 16
    # The cells of the vectors that share one product with the design.
    product_batch_cells: int = 2**21
    # The rows whose leave-one-out predictions at 100 lambdas stay in the CPU cache.
    loo_chunk_rows: int = 2048
    # Fits × rows of the linear predictors that stay in the CPU cache.
    predictor_chunk_cells: int = 2**17
    # The cells of an array that has a class-by-class matrix for each row of a chunk.
    class_matrix_chunk_cells: int = 2**22
    # Fits × rows of the linear predictors that one thread of a Cox regression holds.
    cox_predictor_batch_cells: int = 2**23
    # The coefficients of all the fits in one Newton batch; and the same where passes are cheap.
    newton_batch_coefficients: float = 5e6
    newton_small_batch_coefficients: int = 80_000
    # The Hessian entries of all the fits in one Newton batch.
    hessian_batch_cells: float = 5e7

    # The least work for which threads are faster

    parallel_min_gram_cells: int = 20_000  # for each split
    parallel_min_predictions: int = 500_000
    parallel_min_design_cells: int = 100_000
    parallel_min_cox_predictor_cells: int = 100_000
    parallel_min_rows: int = 2_000
    parallel_min_chunks: int = 32


DEFAULT_CONFIG = SolverConfig()
