"""Weights held in numpy, as importing torch takes longer than fitting a thousand quasars.

Training differentiates the same formulas, on a `twin` whose tensors share the arrays' memory. So
weights are only ever changed in place.
"""

import copy
from collections.abc import Iterator, Mapping
from types import ModuleType
from typing import Any

import numpy as np


class Part:
    """Its public arrays, and those of its own parts, are stored under their attributes' names."""

    xp: ModuleType = np  # in a twin, torch

    def _stored(self) -> Iterator[tuple[str, Any]]:
        for name, value in vars(self).items():
            if hasattr(value, "shape") or isinstance(value, Part):
                yield from [] if name.startswith("_") else [(name, value)]

    def state(self) -> dict[str, Any]:
        state: dict[str, Any] = {}
        for name, value in self._stored():
            if isinstance(value, Part):
                state |= {f"{name}.{inner}": array for inner, array in value.state().items()}
            else:
                state[name] = value
        return state

    def load_state(self, state: Mapping[str, np.ndarray]) -> None:
        for name, array in self.state().items():
            array[...] = state[name]

    def twin(self, torch: ModuleType) -> Any:
        """A copy whose arrays are tensors over the same memory."""
        twin = copy.copy(self)
        twin.xp = torch
        for name, value in self._stored():
            is_part = isinstance(value, Part)
            setattr(twin, name, value.twin(torch) if is_part else torch.from_numpy(value))
        return twin


class Layer(Part):
    def __init__(self, inputs: int, outputs: int, bias: bool = True) -> None:
        self.weight = np.zeros((outputs, inputs), "f4")
        self.bias = np.zeros(outputs, "f4") if bias else 0

    def __call__(self, values: Any) -> Any:
        return values @ self.weight.T + self.bias


class Encoder(Part):
    """Three layers with SiLU between them, stored under the numbers 0, 2 and 4."""

    def __init__(self, inputs: int, hidden: int, outputs: int) -> None:
        layers = Layer(inputs, hidden), Layer(hidden, hidden), Layer(hidden, outputs)
        vars(self).update(zip("024", layers, strict=True))

    def __call__(self, values: Any) -> Any:
        *hidden, last = (layer for _, layer in self._stored())
        for layer in hidden:
            half = layer(values) / 2
            values = half * (1 + self.xp.tanh(half))
        return last(values)
