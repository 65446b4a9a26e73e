"""Fitting, prediction and cross-validation on arrays."""
