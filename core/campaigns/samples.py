"""The ways to choose a campaign's spectra. The same seed always draws the same sample."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Mapping
from functools import cached_property
from itertools import islice
from types import MappingProxyType
from typing import Any, NamedTuple

import pandas as pd

from fiberscope.errors import InputError
from fiberscope.files import PathLike
from fiberscope.io.nights import describe_names
from fiberscope.labels.campaign import POPULATIONS, Campaign, Design, Sample
from fiberscope.labels.label import key_frame, observations_of
from fiberscope.labels.matching import match, read_rows
from fiberscope.labels.store import LabelStore
from fiberscope.labels.tally import UNKNOWN
from fiberscope.selecting.where import Where
from fiberscope.spectra import KEY, Observation
from fiberscope.workspace import Workspace
from fiberscope.workspace.queries import named_in

MAX_SAMPLE = 100_000
MAX_STRATA = 100

STRATA = {
    **{name: name.upper() for name in ("program", "survey", "kind", "spectype", "petal")},
    "tile": "coalesce(CAST(TILEID AS VARCHAR), BATCH)",
    "zwarn": "CASE WHEN ZWARN = 0 THEN '0' WHEN ZWARN <> 0 THEN '≠ 0' END",
}
# What a `Design` keeps of its `Population`, under the same names.
_LIMITS = "program", "survey", "production", "night", "everything", "where"
_BELONGS = {"candidates": "CANDIDATE", "fof": "FOF_CANDIDATE", "all": "true"}
_READ = [*KEY, *named_in(" ".join([*STRATA.values(), *_BELONGS.values()]))]


class Population(NamedTuple):
    """What a sample is drawn from: the batches that count, as `Workspace.counted` decides.

    Attributes:
        of: "candidates", "fof" (the paper's friends-of-friends candidates) or "all".
        program: Only this program, such as dark.
        survey: Only this survey, such as main.
        production: Only this production. Needed if a tile was scanned in several.
        night: The tiles as they stood on this night.
        everything: Also earlier nights, exposures and productions, which repeat targets.
        where: Only those that pass this filter, such as `bal_probability > 0.9`.
        asked_by: What the filter's `Fields` takes: its `store`, `scheme` and `seen_by`.
    """

    of: str = "candidates"
    program: str | None = None
    survey: str | None = None
    production: str | None = None
    night: int | None = None
    everything: bool = False
    where: str | None = None
    asked_by: Mapping[str, Any] = MappingProxyType({})

    def __str__(self) -> str:
        night = f"night {self.night}" if self.night else ""
        only = ", ".join(
            filter(None, (self.production, night, "repeats included" * self.everything))
        )
        words = self.survey, self.program, POPULATIONS[self.of], only and f"({only})"
        return " ".join(filter(None, (*words, self.where and f"with {self.where}")))


def random_sample(
    workspace: PathLike | Workspace,
    size: int | None,
    population: Population | None = None,
    *,
    seed: int = 0,
) -> Sample:
    """A simple random draw or, with no size, the whole population in random order."""
    pool = _Pool(workspace, population, seed)
    total = sum(pool.sizes("program").values())
    asked = size or 0  # a census cannot be extended
    if size is None:
        size, text = total or 1, f"all {total:,} {pool.population}"
    else:
        text = f"{size:,} drawn at random from the {total:,} {pool.population} (seed {seed})"
    _check_size(size, total, pool.population)
    design = pool.design("random", text, {"": total}, "", asked)
    return _shuffled(design, pool.draw({"": size}))


def stratified_sample(
    workspace: PathLike | Workspace,
    size: int,
    by: str,
    population: Population | None = None,
    *,
    seed: int = 0,
) -> Sample:
    """A random draw of equal size from each stratum, as far as the small ones allow.

    Args:
        by: A key of `STRATA`.
    """
    if (by := by.lower()) not in STRATA:
        raise InputError(f"Cannot stratify by {by!r}: choose one of {', '.join(STRATA)}")
    pool = _Pool(workspace, population, seed)
    sizes = pool.sizes(by)
    _check_size(size, sum(sizes.values()), pool.population)
    if len(sizes) > min(MAX_STRATA, size // 2):
        raise InputError(
            f"By {by} there are {len(sizes):,} strata: each needs two spectra, "
            f"and the limit is {MAX_STRATA} strata"
        )
    # Dealt round by round, so that a larger draw holds a smaller one.
    rounds = (name for turn in range(size) for name in sizes if turn < sizes[name])
    strata = pool.draw(Counter(islice(rounds, size)), by)
    total = sum(sizes.values())
    text = f"{size:,} of the {total:,} {pool.population}, drawn at random by {by} (seed {seed})"
    return _shuffled(pool.design("stratified", text, sizes, by, size), strata)


def tile_sample(
    workspace: PathLike | Workspace,
    tiles: Iterable[int | str],
    population: Population | None = None,
    *,
    seed: int = 0,
) -> Sample:
    """Every candidate of the tiles named: by TILEID or, for other batches, by name."""
    pool = _Pool(workspace, population, seed)
    names = list(dict.fromkeys(str(tile).strip() for tile in tiles))
    if not names:
        raise InputError("Name at least one tile")
    batches = pool.counted.batches
    known = {*pool.tiles["TILE"], *batches["TILEID"].astype("string").fillna(batches["BATCH"])}
    if missing := [name for name in names if name not in known]:
        narrowed = pool.population.production is not None or pool.population.night
        where = " for that production or night" if narrowed else ""
        raise InputError(f"Tile {missing[0][:40]} is not in the workspace{where}: scan it first")
    listed = ", ".join(names) if len(names) <= 8 else f"{', '.join(names[:6])}, … ({len(names)})"
    return pool.whole_tiles("tiles", names, f"tile{'s' * (len(names) > 1)} {listed}")


def random_tile_sample(
    workspace: PathLike | Workspace,
    count: int,
    population: Population | None = None,
    *,
    seed: int = 0,
) -> Sample:
    """Every candidate of `count` random tiles of each program, as in the DR2 paper."""
    if count < 1:
        raise InputError("Draw at least one tile from each program")
    pool = _Pool(workspace, population, seed)
    names = [
        name
        for _, group in pool.tiles.groupby("PROGRAM")["TILE"]
        for name in sorted(set(group), key=lambda name: _lot(seed, name))[:count]
    ]
    text = f"{len(names)} tiles drawn at random, up to {count} from each program (seed {seed})"
    return pool.whole_tiles("random_tiles", names, text, count)


def selection_sample(spectra: pd.DataFrame, *, seed: int = 0) -> Sample:
    """The rows of a table with the `KEY` columns, such as a lasso's."""
    chosen = dict.fromkeys(observations_of(spectra), "")
    return _shuffled(Design("list", f"a selection of {len(chosen):,}", "all", seed=seed), chosen)


def list_sample(
    workspace: PathLike | Workspace,
    path: PathLike,
    population: Population | None = None,
    *,
    seed: int = 0,
) -> Sample:
    """The spectra in a table with TARGETID. Every row must mean exactly one observation.

    Of the population, only the filter applies.
    """
    matches = match(Workspace(workspace), read_rows(path))
    if matches.refused:
        line, cause = min(matches.refused.items())
        more = len(matches.refused) - 1
        raise InputError(f"{path}, line {line}: {cause}" + f" ({more:,} more refused)" * (more > 0))
    chosen = dict.fromkeys(matches.found.values(), "")
    only = ""
    if population and population.where:
        passing = Where(workspace, population.where, **population.asked_by).keep(key_frame(chosen))
        chosen, only = dict.fromkeys(observations_of(passing), ""), f" with {population.where}"
    return _shuffled(Design("list", f"a list of {len(chosen):,}{only}", "all", seed=seed), chosen)


def larger_sample(store: LabelStore, campaign: Campaign, more: int) -> Sample:
    """The same random draw, carried on for `more` spectra, or tiles of each program."""
    workspace, design = store.workspace, campaign.design
    if not design.asked:
        raise InputError("Only a random draw can be extended: start another campaign instead")
    if more < 1:
        raise InputError("Extend the sample by at least one")
    limits = {name: getattr(design, name) for name in _LIMITS}
    asked_by = {"store": store, "scheme": campaign.scheme}
    population = Population(design.population, **limits, asked_by=asked_by)
    size, seed = design.asked + more, design.seed
    if design.method == "random":
        return random_sample(workspace, size, population, seed=seed)
    if design.method == "stratified":
        return stratified_sample(workspace, size, design.by, population, seed=seed)
    return random_tile_sample(workspace, size, population, seed=seed)


class _Pool:
    """Queries over a population, which may be far too large to hold in memory."""

    def __init__(
        self, workspace: PathLike | Workspace, population: Population | None, seed: int
    ) -> None:
        self.workspace = Workspace(workspace)
        self.population, self.seed = population or Population(), seed
        if self.population.of not in _BELONGS:
            raise InputError(f"The population must be one of {', '.join(_BELONGS)}")
        *_, production, night, everything, where, asked_by = self.population
        self.counted = self.workspace.counted(
            production=production, night=night, everything=everything
        )
        if not everything:
            _refuse_rival_productions(self.counted.batches)
        self._passing, self._flagged = {}, self.population.of != "all"
        if test := Where(self.workspace, where, **asked_by):
            belongs = _BELONGS[self.population.of]
            passing = test.keys(self.counted.batches, where=belongs, flagged=self._flagged)
            self._passing = {"passing": passing}
        self._filters = {
            name: value.lower()
            for name in ("program", "survey")
            if (value := getattr(self.population, name))
        }

    def query(self, select: str, tail: str, tiles: list[str] | None = None) -> pd.DataFrame:
        where = [_BELONGS[self.population.of], *(f"{_stratum(name)} = ?" for name in self._filters)]
        params: list[Any] = list(self._filters.values())
        batches = self.counted.batches
        if tiles:
            batches = self.tiles[self.tiles["TILE"].isin(tiles)]
            where.append(f"list_contains(?, {_stratum('tile')})")
            params.append(tiles)
        source = (
            f"spectra SEMI JOIN passing USING ({', '.join(KEY)})" if self._passing else "spectra"
        )
        query = f"SELECT {select} FROM {source} WHERE {' AND '.join(where)} {tail}"
        return self.workspace.sql(
            query, params, batches, columns=_READ, flagged=self._flagged, **self._passing
        )

    def sizes(self, by: str) -> dict[str, int]:
        found = self.query(f"{_stratum(by)} AS S, count(*) AS N", "GROUP BY 1 ORDER BY 1")
        return dict(zip(found["S"].tolist(), found["N"].tolist(), strict=True))

    @cached_property
    def tiles(self) -> pd.DataFrame:
        """N, the population's size, for each TILE, PROGRAM, SURVEY and batch."""
        groups = ", ".join(
            f"{_stratum(by)} AS {by.upper()}" for by in ("tile", "program", "survey")
        )
        return self.query(f"{groups}, PRODUCTION, BATCH, count(*) AS N", "GROUP BY ALL")

    def draw(self, shares: Mapping[str, int], by: str = "") -> dict[Observation, str]:
        """So many from each stratum, in one pass."""
        # A hash of the identity, unlike a generator, does not depend on the order of the rows.
        key, stratum = ", ".join(KEY), _stratum(by) if by else "''"
        lot = f"md5(concat_ws('/', {int(self.seed)}, {key}))"
        first = f"min_by(struct_pack({key}), {lot}, {max(shares.values())})"
        rows = self.query(f"{stratum} AS S, unnest({first}, recursive := true)", "GROUP BY 1")
        rows = rows[rows.groupby("S").cumcount() < rows["S"].map(dict(shares))]
        return dict(zip(observations_of(rows), rows["S"], strict=True))

    def design(self, method: str, text: str, sizes: dict[str, int], by: str, asked: int) -> Design:
        of, limits = self.population.of, {name: getattr(self.population, name) for name in _LIMITS}
        text = f"{text}. {self.counted.note}".rstrip(". ")
        return Design(method, text, of, sizes, by, self.seed, asked, **limits)

    def whole_tiles(self, method: str, tiles: list[str], text: str, asked: int = 0) -> Sample:
        select = f"{', '.join(KEY)}, {_stratum('program')} AS S"
        rows = self.query(select, f"LIMIT {MAX_SAMPLE + 1}", tiles)
        if rows.empty:
            raise InputError(f"There are no {self.population} in {text}")
        known = self.tiles
        if method == "tiles":  # chosen tiles of the main survey say nothing of commissioning
            known = known[known["SURVEY"].isin(known["SURVEY"][known["TILE"].isin(tiles)])]
        sizes = {str(name): int(n) for name, n in known.groupby("PROGRAM")["N"].sum().items()}
        description = f"all {self.population} of {text}"
        design = self.design(method, description, sizes, "program", asked)
        return _shuffled(design, dict(zip(observations_of(rows), rows["S"], strict=True)))


def _refuse_rival_productions(batches: pd.DataFrame) -> None:
    """Two reductions of one field have the same targets, which a draw must not hold twice."""
    fields = describe_names(batches["BATCH"]).assign(PRODUCTION=batches["PRODUCTION"])
    fields = fields.drop_duplicates(["FIELD", "PRODUCTION"])
    if len(rivals := fields[fields.duplicated("FIELD", keep=False)]):
        names = ", ".join(map(repr, sorted(set(rivals["PRODUCTION"]))))
        raise InputError(
            f"The same spectra were scanned in several productions ({names}): "
            "choose one (--production)"
        )


def _stratum(by: str) -> str:
    return f"coalesce(nullif(CAST({STRATA[by]} AS VARCHAR), ''), '{UNKNOWN}')"


def _lot(seed: int, name: Any) -> bytes:
    return hashlib.sha256(f"{seed} {name}".encode()).digest()


def _check_size(size: int, available: int, population: Population) -> None:
    if not 1 <= size <= MAX_SAMPLE:
        raise InputError(f"A sample holds 1 to {MAX_SAMPLE:,} spectra, not {size:,}")
    if size > available:
        raise InputError(
            f"Cannot draw {size:,} from {available:,} {population}: ask for fewer, or scan more"
        )


def _shuffled(design: Design, strata: dict[Observation, str]) -> Sample:
    """In random order, so that position gives nothing away and any beginning is a fair sample."""
    if not strata:
        raise InputError("The sample is empty")
    if len(strata) > MAX_SAMPLE:
        raise InputError(f"The sample is too large: the limit is {MAX_SAMPLE:,} spectra")
    order = sorted(strata, key=lambda observation: _lot(design.seed, tuple(observation)))
    return Sample(design, {observation: strata[observation] for observation in order})
