"""AdamW, and its variant SOAP, which takes Adam's steps along the gradients' principal axes."""

import math

import numpy as np

from pipeline.models.learners.network import kernels
from pipeline.models.learners.network.params import NetworkParams

_MOST_ROTATED = 512  # inputs of a layer
_NOTED_EVERY, _MEMORY = 4, 0.9  # steps, and what is left of the earlier notes
_GAP_GROWTH, _SHORTEST_GAP, _LONGEST_GAP = 1.5, 8, 300  # Axes are costly, and soon settle.
_AVERAGED = 8  # The average reaches back over about one step in so many.


def is_rotated(params: NetworkParams, inputs: int) -> bool:
    """Of a hidden layer."""
    return params.optimizer == "soap" and inputs <= _MOST_ROTATED


class Rotation:
    """The principal axes of one layer's gradients, on the side of its inputs."""

    def __init__(self, gradient: np.ndarray, momentum: np.ndarray, squares: np.ndarray) -> None:
        self._gradient, self._momentum, self._squares = gradient, momentum, squares
        self._axes = np.eye(len(gradient), dtype=np.float32)
        self._products = np.zeros_like(self._axes)

    def note(self) -> None:
        self._products *= _MEMORY
        self._products += self._gradient @ self._gradient.T

    def renew(self) -> None:
        axes = _without_dust(np.linalg.eigh(self._products)[1])
        change, self._axes = _without_dust(axes.T @ self._axes), axes
        self._momentum[:] = change @ self._momentum
        self._squares[:] = change**2 @ self._squares  # or momentum on a quiet axis would leap

    def turn(self) -> None:
        self._gradient[:] = self._axes.T @ self._gradient

    def turn_back(self) -> None:
        self._gradient[:] = self._axes @ self._gradient


def _without_dust(axes: np.ndarray) -> np.ndarray:
    """Products of tiny entries would be slow subnormals."""
    axes[np.abs(axes) < 1e-5] = 0
    return axes


class Optimizer:
    """It holds all parameters in one array, so that one kernel can update them."""

    def __init__(self, size: int) -> None:
        state = np.zeros((5, size), np.float32)
        self.values, self.average, self.gradient, self.momentum, self.squares = state
        self.rotations: list[Rotation] = []
        self._steps, self._next_renewal = 0, 2.0

    def step(self, rate: float, weight_decay: float) -> None:
        steps = self._steps = self._steps + 1
        if is_renewed := steps >= self._next_renewal:
            self._next_renewal = steps + min(_SHORTEST_GAP + _GAP_GROWTH * steps, _LONGEST_GAP)
        for rotation in self.rotations:
            if is_renewed or steps % _NOTED_EVERY == 1:
                rotation.note()
            if is_renewed:
                rotation.renew()
            rotation.turn()
        kernels.to_directions(self.gradient, self.momentum, self.squares)
        for rotation in self.rotations:
            rotation.turn_back()
        unbiased = math.sqrt(1 - kernels.SECOND_DECAY**steps) / (1 - kernels.FIRST_DECAY**steps)
        kept, newest = 1 - rate * weight_decay, min(1.0, _AVERAGED / steps)
        kernels.move(self.values, self.gradient, self.average, rate * unbiased, kept, newest)
