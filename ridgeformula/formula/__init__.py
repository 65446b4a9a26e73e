"""Formula parsing, term expansion, and R's functions with their fitted state."""
