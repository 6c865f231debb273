"""What a scan did, in numbers and in words."""

from collections import Counter
from dataclasses import dataclass, field

import pandas as pd

from fiberscope.io.account import Account, sentences
from fiberscope.io.batches import Problem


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
            f"{heading}: {'; '.join(f'{what} ({batches(n)})' for what, n in counts.items())}."
            for heading, counts in settings.items()
            if counts
        ]
        return [*sentences(self.account), *listed, *self.remarks]


def batches(count: int) -> str:
    return f"{count:,} batch{'' if count == 1 else 'es'}"
