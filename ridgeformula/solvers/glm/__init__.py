"""GLM, Cox and bounded problems, posed for the optimizer in ``newton``."""
