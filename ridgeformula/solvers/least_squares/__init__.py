"""Solvers for penalized least squares: direct methods, Lanczos and conjugate gradients."""
