"""Quantities computed after the fit: covariances, intervals, effects and assessment."""
