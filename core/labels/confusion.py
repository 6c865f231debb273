"""Labels against any column: how often the inspectors and the pipeline say the same."""

import pandas as pd

from fiberscope.errors import InputError
from fiberscope.labels.consensus import Voting
from fiberscope.labels.label import TIED, UNSURE
from fiberscope.labels.store import LabelStore
from fiberscope.selecting.fields import Fields, Kind

MAX_VALUES = 12
NONE, OTHER = "(none)", "(other)"
_RANGES = 5


def confusion(
    store: LabelStore,
    column: str,
    *,
    scheme: str | None = None,
    campaign: str | None = None,
    seen_by: str | None = None,
) -> pd.DataFrame:
    """Count the labelled spectra: a row for each class, and a column for each value of `column`.

    Each spectrum counts once, unweighted. Values that are also classes come first, in the same
    order, so that agreement lies on the diagonal. Numbers with many values are cut into ranges.

    Args:
        store: The labels.
        column: Any name that a filter may use, such as BAL_TYPE or another scheme's label_NAME.
        scheme: Whose classes.
        campaign: Only this campaign's labels, in its scheme.
        seen_by: Leave out what a blind campaign keeps from this person.
    """
    chosen = store.scheme(scheme, campaign)
    fields = Fields(store.workspace, store=store, seen_by=seen_by, scheme=chosen.name)
    field = fields[column]
    if field.kind in (Kind.LIST, Kind.WORDS):
        raise InputError(
            f"{field.name} is {field.kind.value}: choose a column with one value a row"
        )
    spectra = Voting(store.labels(campaign, seen_by=seen_by, scheme=chosen.name)).table()
    verdicts = spectra.pop("VERDICT").astype(object)
    values = _categories(fields.values([field], spectra)[field.name])
    rows = [*chosen.names, *(name for name in (UNSURE, TIED) if verdicts.eq(name).any())]
    place = {name.casefold(): number for number, name in enumerate(rows)}
    heads = sorted(values.cat.categories, key=lambda head: place.get(head.casefold(), len(place)))
    table = pd.crosstab(verdicts, values.astype(object)).reindex(rows, columns=heads, fill_value=0)
    return table.rename_axis(index="LABEL", columns=field.name)


def _categories(values: pd.Series) -> pd.Series:
    """The values as a few categories of text, in order."""
    known = values.dropna()
    if known.dtype.kind in "fiu" and known.nunique() > MAX_VALUES:
        ranges = pd.qcut(known.rank(method="min"), _RANGES, labels=False, duplicates="drop")
        ends = known.groupby(ranges).agg(["min", "max"])
        form = "{:.4g} to {:.4g}" if known.dtype.kind == "f" else "{} to {}"
        names = {at: form.format(*pair) for at, *pair in ends.itertuples()}
        words, order = ranges.map(names), list(dict.fromkeys(names.values()))
    else:
        common = known.value_counts().index[:MAX_VALUES].sort_values()
        order = [f"{value:g}" if isinstance(value, float) else str(value) for value in common]
        words = known.map(dict(zip(common, order, strict=True))).astype(object).fillna(OTHER)
    words = words.reindex(values.index).astype(object).fillna(NONE).replace("", NONE)
    present = set(words)
    heads = [head for head in dict.fromkeys([*order, OTHER, NONE]) if head in present]
    return words.astype(pd.CategoricalDtype(heads))
