"""What a scan did, in numbers and in words."""

import json
from collections import Counter
from dataclasses import dataclass, field

import pandas as pd

from fiberscope.files import PathLike
from fiberscope.io.account import Account, sentences
from fiberscope.io.batches import Problem
from fiberscope.workspace import Workspace

_FEW = 5
_PLURALS = {"batch": "batches", "spectrum": "spectra", "quasar continuum": "quasar continua"}


@dataclass
class ScanReport:
    """What a scan did.

    Attributes:
        scanned, skipped: Batches; the skipped ones were done already.
        problems: A line for each file or batch that could not be used.
        latent_map: What became of the quasars' map.
        account: How many spectra were read, cut and not matched, in all those batches.
        replaced: By each change of settings or files, the batches whose results it replaced.
        kept: By each setting that the command did not ask for, the batches that still have it.
        batches: PRODUCTION and BATCH of all that were found, done or not.
        remarks: Other things to know, as sentences.
    """

    scanned: int = 0
    skipped: int = 0
    problems: list[Problem] = field(default_factory=list)
    latent_map: str = ""
    account: Account = field(default_factory=Account)
    replaced: Counter[str] = field(default_factory=Counter)
    kept: Counter[str] = field(default_factory=Counter)
    batches: pd.DataFrame = field(default_factory=pd.DataFrame, repr=False, compare=False)
    remarks: list[str] = field(default_factory=list)

    @property
    def notes(self) -> list[str]:
        """The account, the settings and the remarks, as sentences."""
        settings = {"Replaced": self.replaced, "Kept from an earlier scan": self.kept}
        listed = [
            f"{heading}: {'; '.join(map(_in_batches, counts.items()))}."
            for heading, counts in settings.items()
            if counts
        ]
        return [*sentences(self.account), *listed, *self.remarks]

    def summary(self, workspace: PathLike, when: str) -> list[str]:
        """All but the problems, with what the workspace holds now."""
        skipped = f"; {self.skipped:,} already done" if self.skipped else ""
        lines = [f"Scanned {counted(self.scanned, 'batch')} {when}{skipped}."]
        opened = Workspace(workspace)
        lines += [f"  {note}" for note in [*self.notes, *self._by_batch(opened)]]
        chosen = opened.counted()
        total = chosen.batches[["SPECTRA", "CANDIDATES"]].sum()
        quasars = opened.counted(parts=True).batches["QUASARS"].sum()
        faults = len(opened.findings(chosen.batches))
        if total.SPECTRA:
            lines.append(
                f"{workspace} holds {counted(total.SPECTRA, 'spectrum')}: "
                f"{counted(total.CANDIDATES, 'candidate')}, "
                f"{counted(faults, 'petal-wide or fiber-run fault')}, "
                f"{counted(quasars, 'quasar continuum')}."
            )
        return [*lines, *filter(None, [chosen.note, self.latent_map])]

    def _by_batch(self, workspace: Workspace) -> list[str]:
        """What each holds, if they are few, as they are when a night's tiles arrive one by one."""
        if not self.scanned or len(self.batches) > _FEW:
            return []
        whole = workspace.batches().merge(self.batches).query("PART.isna()")
        return [
            f"{batch.BATCH}: {counted(batch.CANDIDATES, 'candidate')} in {batch.SPECTRA:,}."
            + "".join(f" {each['reason']}" for each in json.loads(batch.FINDINGS)[:_FEW])
            for batch in whole.itertuples()
        ]


def counted(count: int, thing: str) -> str:
    return f"{count:,} {thing if count == 1 else _PLURALS.get(thing, f'{thing}s')}"


def _in_batches(item: tuple[str, int]) -> str:
    return f"{item[0]} ({counted(item[1], 'batch')})"
