"""One parameter as a line, so that a search can speak of near and far.

A *position* is a value's index in a finite parameter, and the value itself in a continuous one. A *fraction* runs from
0 to 1 along the parameter's own scale, linear or logarithmic. Both may be NumPy arrays.
"""

import math
import random
from typing import Any

import numpy as np

from search_spaces.parameters import Choice, Integer, Parameter, Real, Value


class Scale:
    """Converts between one parameter's values, positions and fractions."""

    def __init__(self, parameter: Parameter) -> None:
        self.parameter = parameter
        self.continuous = parameter.size == math.inf
        self.ordered = not isinstance(parameter, Choice) or parameter.ordered
        self._log = isinstance(parameter, Integer | Real) and parameter.log and parameter.size > 1
        # Positions go from `_first` to `_last`; on a log scale, position + `_shift` is proportional to the value.
        self._first, self._last, self._shift = 0.0, parameter.size - 1.0, 0.0
        if isinstance(parameter, Real) and self.continuous:
            self._first, self._last = parameter.low, parameter.high
        elif isinstance(parameter, Integer | Real) and parameter.step and self._log:
            self._shift = parameter.low / parameter.step
        # Each value of a finite parameter owns a cell around its position, the end ones too.
        margin = 0.0 if self.continuous else 0.5
        if self._log:
            margin = min(margin, self._shift / 2)  # the first cell must not reach down to a value of 0
        self._start = self._warp(self._first - margin)
        self._length = self._warp(self._last + margin) - self._start

    def position(self, value: Any) -> float:
        """Returns the position of one of the parameter's values."""
        if self.continuous:
            return float(value)
        if isinstance(self.parameter, Choice):
            return self.parameter.index(value)
        return self.parameter.values.index(int(value) if isinstance(self.parameter, Integer) else value)

    def value(self, position: float) -> Value:
        """Returns the value at a position."""
        return float(position) if self.continuous else self.parameter.values[int(position)]

    def fraction(self, position: Any) -> Any:
        """Returns how far along the scale a position lies."""
        return (self._warp(position) - self._start) / (self._length or 1.0)

    def position_at(self, fraction: Any) -> Any:
        """Returns the position nearest to `fraction`, which may lie outside 0 to 1."""
        along = self._start + np.minimum(np.maximum(fraction, 0.0), 1.0) * self._length
        position = np.exp(along) - self._shift if self._log else along
        return np.minimum(np.maximum(position if self.continuous else np.rint(position), self._first), self._last)

    def near(self, value: Value, rng: random.Random) -> Value:
        """Returns a random value, at a log-uniform distance from `value`: from the next one up to the whole range."""
        if not self.ordered:
            return self.value(self.position_at(rng.random()))
        position, direction = self.position(value), rng.choice((-1, 1))
        stride = min(self.parameter.size, 1e12) ** -rng.random()
        moved = self.position_at(self.fraction(position) + direction * stride)
        if moved == position and not self.continuous:
            moved = min(max(position + direction, self._first), self._last)
        return self.value(moved)

    def _warp(self, position: Any) -> Any:
        return np.log(position + self._shift) if self._log else position
