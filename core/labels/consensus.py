"""One verdict for each spectrum, however many inspectors saw it."""

import numpy as np
import pandas as pd

from fiberscope.labels.frames import first_rows, people, spectrum_numbers
from fiberscope.labels.label import TIED, UNSURE
from fiberscope.spectra import KEY


class Voting:
    """The votes in a table of one scheme's labels: each inspector's latest verdict on a spectrum.

    Attributes:
        spectra: The `KEY` columns of the N spectra that have a label, even one with no verdict.
        numbers: For each label, its spectrum's row among those.
        counts: (N, V), the inspectors' votes for each verdict in use.
        ruled: (N,), whether the lead has ruled.
        split: (N,), whether inspectors name different classes. Unsure contradicts none.
        verdicts: (N,), the ruling, else the class with the most votes, else Tied or Unsure;
            null where nobody gave a verdict.
    """

    def __init__(self, labels: pd.DataFrame) -> None:
        self.numbers = numbers = spectrum_numbers(labels)
        firsts = first_rows(numbers)
        self.spectra = pd.DataFrame({name: labels[name].array.take(firsts) for name in KEY})

        codes, found = pd.factorize(labels["LABEL"])
        names = list(dict.fromkeys([UNSURE, TIED, *found]))
        codes = np.array([*map(names.index, found), -1])[codes]
        is_ruling = labels["ACTION"].eq("settle").to_numpy(bool)
        cast = np.flatnonzero(codes >= 0)
        if labels["CAMPAIGN"].nunique() > 1:  # one person may have voted in each
            voters = {"spectrum": numbers, "person": np.where(is_ruling, "", people(labels))}
            by_time = pd.DataFrame(voters).take(
                cast[labels["TIME"].array[cast].argsort(kind="stable")]
            )
            cast = by_time.drop_duplicates(keep="last").index.to_numpy()
        votes, rulings = cast[~is_ruling[cast]], cast[is_ruling[cast]]

        shape = len(firsts), len(names)
        cells = numbers[votes] * len(names) + codes[votes]
        self.counts = np.bincount(cells, minlength=shape[0] * shape[1]).reshape(shape)
        for_classes = self.counts[:, 1:]
        most = for_classes.max(axis=1)
        leaders = (for_classes == most[:, None]).sum(axis=1)
        chosen = np.select(
            [self.counts.sum(axis=1) == 0, most == 0, leaders > 1],
            [-1, names.index(UNSURE), names.index(TIED)],
            1 + for_classes.argmax(axis=1),
        )
        chosen[numbers[rulings]] = codes[rulings]
        self.ruled = np.bincount(numbers[rulings], minlength=len(firsts)) > 0
        self.split = np.count_nonzero(for_classes, axis=1) > 1
        self.verdicts = pd.array(names, "string").take(chosen, allow_fill=True)

    def table(self) -> pd.DataFrame:
        """The `KEY` columns and VERDICT of the spectra that have one."""
        table, has = self.spectra.assign(VERDICT=self.verdicts), ~self.verdicts.isna()
        return table if has.all() else table[has].reset_index(drop=True)
