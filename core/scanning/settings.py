"""The settings of a batch: those that a command names, and else those that the batch has."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from fiberscope.assets import BUNDLED_MODEL
from fiberscope.errors import InputError
from fiberscope.files import PathLike
from fiberscope.io.catalogue import read_catalogue
from fiberscope.qa.embedding.recipes import Recipe
from fiberscope.workspace import Workspace

# Raise it in any release that gives other results from the same files and options.
ALGORITHMS = 2

_OF_THE_MAP = "recipe", "seed", "neighbours", "min_dist", "metric", "linking_length"
# Each option that stays with a batch, and the settings that it decides.
_OPTIONS = {
    "redshifts": ("redshifts", "redshifts_file"),
    "model": ("model", "model_file"),
    **{name.replace("_", "-"): (name,) for name in _OF_THE_MAP},
    "quasars-only": ("quasars_only",),
}


class Settings(NamedTuple):
    """All that decides a result besides the files.

    `model` and `redshifts` are hashes of content. The names of the files that they came from decide
    nothing, but with no `model_file` the batch follows the bundled model from release to release.
    """

    recipe: str = "default"
    seed: int = 42
    model: str = ""
    redshifts: str | None = None
    quasars_only: bool = False
    algorithms: int = ALGORITHMS
    model_file: str | None = None
    redshifts_file: str | None = None
    neighbours: int = Recipe.neighbours
    min_dist: float = Recipe.min_dist
    metric: str = Recipe.metric
    linking_length: float | None = None

    def of_the_map(self) -> dict[str, Any]:
        """The keywords of `assess`."""
        return {name: getattr(self, name) for name in _OF_THE_MAP}

    def changes_since(self, earlier: "Settings") -> list[str]:
        """In words, each difference that bears on the result."""
        old, new = earlier._words(), self._words()
        return [
            f"{old[name]} by {new[name] if new[name] != old[name] else 'its new content'}"
            for name in new
            if getattr(earlier, name) != getattr(self, name)
        ]

    def _words(self) -> dict[str, str]:
        catalogue, model = self.redshifts_file, self.model_file
        return {
            "redshifts": f"--redshifts {catalogue}" if catalogue else "the files' own redshifts",
            "model": f"--model {model}" if model else "the bundled model",
            **{
                name: f"--{name.replace('_', '-')} {'unset' if value is None else value}"
                for name, value in self.of_the_map().items()
            },
            "quasars_only": "--quasars-only" if self.quasars_only else "all spectra",
            "algorithms": f"version {self.algorithms} of the algorithms",
        }


class Options:
    """What one command asks for, checked before anything is stored. See `scan`."""

    def __init__(
        self,
        *,
        redshifts: PathLike | None = None,
        model: PathLike | None = None,
        quasars_only: bool | None = None,
        reset: str | Iterable[str] = (),
        **of_the_map: Any,
    ) -> None:
        if unknown := of_the_map.keys() - set(_OF_THE_MAP):
            raise TypeError(f"scan() got an unexpected keyword argument {min(unknown)!r}")
        given: dict[str, Any] = of_the_map | {"quasars_only": quasars_only}
        given = {name: value for name, value in given.items() if value is not None}
        asked = Settings(**given)
        Recipe(asked.recipe, asked.neighbours, asked.min_dist, asked.metric, asked.linking_length)
        if model is not None:
            from fiberscope.spenderq.model import load_model

            load_model(Path(model))  # a bad one should fail now, not in every worker
        self.redshifts, self._model = redshifts, model
        self.catalogue: pd.DataFrame | None = None
        if redshifts is not None:
            self.catalogue = read_catalogue(redshifts)
        self._given = _defaults_of([reset] if isinstance(reset, str) else reset) | given
        self._bundled = ""

    def store_in(self, workspace: Workspace) -> None:
        """Copy the model and the catalogue to where the workers, and later scans, find them."""
        self._bundled = workspace.keep("models", BUNDLED_MODEL.read_bytes())
        if self._model is not None:
            workspace.note_input(self._model)
            model = workspace.keep("models", Path(self._model).read_bytes())
            self._given |= {"model": model, "model_file": Path(self._model).name}
        if self.redshifts is not None and self.catalogue is not None:
            workspace.note_input(self.redshifts)
            catalogue = workspace.keep("catalogues", self.catalogue.to_parquet())
            self._given |= {"redshifts": catalogue, "redshifts_file": Path(self.redshifts).name}

    def settings(self, stored: Settings | None) -> Settings:
        """For a batch that has the `stored` ones, or is new. Call `store_in` first."""
        settings = (stored or Settings())._replace(**self._given, algorithms=ALGORITHMS)
        if stored and not stored.quasars_only:  # a narrower scan removes nothing
            settings = settings._replace(quasars_only=False)
        return settings if settings.model_file else settings._replace(model=self._bundled)

    def surprises(self, settings: Settings) -> list[str]:
        """In words, where a batch's settings are not those that a new batch would get."""
        fresh, words = self.settings(None), settings._words()
        return [words[name] for name in words if getattr(fresh, name) != getattr(settings, name)]


def _defaults_of(options: Iterable[str]) -> dict[str, Any]:
    names = {option.lstrip("-").replace("_", "-") for option in options}
    if unknown := names - {*_OPTIONS, "all"}:
        raise InputError(f"Cannot reset {min(unknown)!r}; there are: {', '.join(_OPTIONS)}, all")
    chosen = _OPTIONS if "all" in names else names
    return {name: getattr(Settings(), name) for option in chosen for name in _OPTIONS[option]}
