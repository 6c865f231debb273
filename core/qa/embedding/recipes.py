"""The settings of a map and its groups: two recipes, and the paper's grid of changes to them."""

from dataclasses import dataclass

from fiberscope.errors import InputError

RECIPES = ("default", "paper")
METRICS = ("cosine", "euclidean", "braycurtis")
MAX_NEIGHBOURS = 200
PAPER_LINKING_LENGTH = 0.15


@dataclass(frozen=True)
class Recipe:
    """How to map a batch. The defaults are the paper's Table 1.

    Attributes:
        name: "default" lays out with our own loop, and "paper" with umap-learn's.
        neighbours, min_dist, metric: UMAP's.
        linking_length: Of friends-of-friends. By default 0.15 for "paper", and else one that goes
            with the number of spectra and was calibrated for the other defaults.
    """

    name: str = "default"
    neighbours: int = 45
    min_dist: float = 1.0
    metric: str = "cosine"
    linking_length: float | None = None

    def __post_init__(self) -> None:
        for what, value, known in (
            ("recipe", self.name, RECIPES),
            ("metric", self.metric, METRICS),
        ):
            if value not in known:
                raise InputError(f"the {what} must be one of {', '.join(known)}, not {value!r}")
        if self.neighbours not in range(3, MAX_NEIGHBOURS + 1):
            raise InputError(f"neighbours must be from 3 to {MAX_NEIGHBOURS}: {self.neighbours}")
        if not 0 <= self.min_dist <= 1:
            raise InputError(f"min_dist must be from 0 to 1: {self.min_dist}")
        if self.linking_length is not None and not 0 < self.linking_length <= 2:
            raise InputError(f"the linking length must be over 0, up to 2: {self.linking_length}")

    def length_for(self, count: int) -> float:
        """The linking length on a map of `count` spectra."""
        usual = PAPER_LINKING_LENGTH if self.name == "paper" else linking_length(count)
        return self.linking_length or usual


def linking_length(count: int) -> float:
    """The default recipe's linking length for a map of `count` spectra.

    Calibrated once, by `benchmarks.linking_length`, to select 1-2% of simulated tiles.
    """
    return 0.27 * (count / 4100) ** -0.31
