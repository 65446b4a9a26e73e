"""The response families, with one module for each distribution."""
