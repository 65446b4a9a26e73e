"""Numerical solvers. They take and return arrays, and do not use pandas or column names."""
