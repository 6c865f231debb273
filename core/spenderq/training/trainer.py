"""The one training loop: rounds of gradient descent, with absorption found anew between them."""

import io
import math
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import torch

from fiberscope.files import atomic
from fiberscope.spenderq.trainable import Trainable
from fiberscope.spenderq.training.training_set import DiskSet

SAVE_EVERY = 30.0  # seconds
_FEWEST_STEPS = 240  # in a full round, unless told otherwise: small sets need more epochs


def _seed(*place: int) -> None:
    """Seed by the place in the training, so that a resumed run repeats an unbroken one."""
    torch.manual_seed(int(np.random.SeedSequence(place).generate_state(1)[0]))


def _one_cycle(progress: float) -> float:
    """The learning rate as a share of its peak: a linear rise, then a cosine to nothing."""
    if progress < 0.15:
        return 0.04 + 0.96 * progress / 0.15
    return (1 + math.cos(math.pi * (progress - 0.15) / 0.85)) / 2


class Trainer:
    """Trains one network, keeping in a folder what it needs to go on after an interruption."""

    def __init__(
        self,
        build: Callable[[], Trainable],
        data: DiskSet,
        folder: Path,
        seed: tuple[int, ...],
        epochs: int | None,
    ) -> None:
        self._data, self._folder, self._seed = data, folder, seed
        _seed(*seed)
        self.network = build()
        self._schedule = schedule = self.network.schedule()
        self._epoch_steps = int(np.clip(len(data) // schedule.batch, *schedule.epoch_batches))
        epochs = epochs or max(schedule.epochs, _FEWEST_STEPS // self._epoch_steps)
        self._epochs = [math.ceil(share * epochs) for share in schedule.rounds]
        self.steps = sum(self._epochs) * self._epoch_steps
        self._saved_at = time.monotonic()

    def run(self, report: Callable[[int], None], lead: bool) -> Trainable:
        """Train to the end, telling `report` the steps done. `lead`: it is an ensemble's first."""
        state = self._folder / "state.pt"
        saved: dict = {"round": 0, "step": 0}
        if state.exists():
            saved = torch.load(state, map_location="cpu", weights_only=True)
            self.network.load_state({name: each.numpy() for name, each in saved["network"].items()})
        for number in range(saved["round"], len(self._epochs)):
            self._data.masks = self._folder / f"masks-{number}" if number else None
            self._round(number, saved if number == saved["round"] else {"step": 0}, report)
            if number + 1 < len(self._epochs):
                self._data.write_masks(self._folder / f"masks-{number + 1}", self._masks())
            self._save({"round": number + 1, "step": 0})
            (self._folder / f"masks-{number}").unlink(missing_ok=True)
        self._data.masks = None
        if lead:
            _seed(*self._seed, len(self._epochs))
            self.network.finish(self._data)
        report(self.steps)
        return self.network

    def _round(self, number: int, saved: dict, report: Callable[[int], None]) -> None:
        network, schedule, data = self.network, self._schedule, self._data
        if saved["step"] == 0:
            _seed(*self._seed, number)
            network.start_round(number, data)
        optimizer = torch.optim.Adam(network.parameters(), eps=1e-4, fused=True)
        if saved["step"]:
            optimizer.load_state_dict(saved["optimizer"])
        epochs, earlier = self._epochs[number], sum(self._epochs[:number]) * self._epoch_steps
        steps = epochs * self._epoch_steps
        for step in range(saved["step"], steps):
            _seed(*self._seed, number, step + 1)
            rng = np.random.default_rng([*self._seed, number, step + 1])
            rows = rng.choice(len(data), min(schedule.batch, len(data)), replace=False)
            inputs = data.read(rows)
            optimizer.zero_grad()
            network.loss(inputs, step // self._epoch_steps, epochs, len(data)).backward()
            norm = torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0)
            optimizer.param_groups[0]["lr"] = schedule.learning_rate * _one_cycle(step / steps)
            if norm.isfinite():
                optimizer.step()
                network.after_step(_one_cycle(step / steps))
            report(earlier + step + 1)
            if time.monotonic() - self._saved_at > SAVE_EVERY:
                self._save({"round": number, "step": step + 1, "optimizer": optimizer.state_dict()})

    def _masks(self) -> Iterator[np.ndarray]:
        network, count = self.network, len(self._data)
        for first in range(0, count, network.chunk):
            inputs = self._data.read(np.arange(first, min(first + network.chunk, count)))
            yield network.mask(inputs)

    def _save(self, state: dict) -> None:
        buffer = io.BytesIO()  # torch's own writer hides a full disk behind another error
        weights = {name: torch.from_numpy(each) for name, each in self.network.state().items()}
        torch.save(state | {"network": weights}, buffer)
        with atomic(self._folder / "state.pt") as partial:
            partial.write_bytes(buffer.getbuffer())
        self._saved_at = time.monotonic()
