"""The formats of what users store, and the steps from each version to the next.

`workspace`, `labels` and `model` each hold one `Format`. To change what is stored, add a step to
it, which raises its version, and a sample of the old version to tests/formats.

No step can be left half done by a kill. Results and models are upgraded in memory as they are
read, so their files never change and may be read-only. The label database's steps run in one
transaction.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from fiberscope.errors import InputError

Stored = TypeVar("Stored")


@dataclass(frozen=True)
class Format(Generic[Stored]):
    """One kind of stored thing. `steps[0]` takes it from version 1 to 2, and so on."""

    steps: Sequence[Callable[[Stored], Stored]] = ()

    @property
    def version(self) -> int:
        """The one that this release writes."""
        return len(self.steps) + 1

    def check(self, found: int, what: str) -> None:
        """Refuse what a later release wrote. `what` names it, to begin a sentence."""
        if found > self.version:
            raise InputError(
                f"{what} has format {found}, but this fiberscope reads up to {self.version}: "
                "upgrade fiberscope"
            )

    def upgrade(self, stored: Stored, found: int, what: str) -> Stored:
        """`stored`, which is of version `found`, in the present version."""
        self.check(found, what)
        for step in self.steps[found - 1 :]:
            stored = step(stored)
        return stored
