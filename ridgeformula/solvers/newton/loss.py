"""The interface to the loss that the optimizer minimizes."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Protocol

from ridgeformula.arrays import FloatArray, IntArray
from ridgeformula.solvers.newton.hessians import Hessian


@dataclass(frozen=True)
class LossEvaluation:
    """Each fit's loss, which is 0 unless ``with_values`` was set, and its negative gradient.

    ``hessian_diagonals`` is (fits, outputs, sparse columns), if ``with_diagonals`` was set.
    """

    loss_values: FloatArray
    negative_gradients: FloatArray
    hessian_diagonals: FloatArray | None = None

    def __add__(self, other: LossEvaluation) -> LossEvaluation:
        diagonals = None
        if self.hessian_diagonals is not None and other.hessian_diagonals is not None:
            diagonals = self.hessian_diagonals + other.hessian_diagonals
        return LossEvaluation(
            self.loss_values + other.loss_values,
            self.negative_gradients + other.negative_gradients,
            diagonals,
        )


class Loss(Protocol):
    """Half the deviance of some training sets, as a function of θ."""

    def evaluate(
        self,
        thetas: FloatArray,
        split_indices: IntArray,
        with_values: bool,
        with_diagonals: bool = False,
    ) -> LossEvaluation: ...

    def compute_hessians(
        self,
        thetas: FloatArray,
        split_indices: IntArray,
        observed: bool,
        allow_block_diagonal: bool = False,
    ) -> list[Hessian]:
        """Return each fit's ``observed`` or expected information, indexed like the flattened θ.

        With ``allow_block_diagonal``, a large multinomial Hessian omits the blocks between classes.
        """

    @property
    def float32_loss(self) -> Loss:
        """The same loss in float32, accurate to about six digits, if that saves time."""

    @property
    def exact_hessian_loss(self) -> Loss:
        """The same loss with its exact Hessian in place of any approximation."""
