"""An audit's trials as they are stored, and the completeness that they give."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from fiberscope.errors import InputError
from fiberscope.files import PathLike, atomic
from fiberscope.intervals import clopper_pearson
from fiberscope.workspace import Workspace

AUDIT_FILE = "audit.parquet"
SIZE_LABEL = "Size of the fault (its own S/N)"
PLAIN_SIZE = 16  # about the least that an inspector sees in a smoothed spectrum
GROUPS = ("kind", "size", "class", "snr")
_SNR_BANDS = {"< 1": 1, "1–3": 3, "3–10": 10, "10–30": 30, "≥ 30": np.inf}


@dataclass(frozen=True)
class Audit:
    """Faults planted in a workspace's spectra, and which were found.

    Attributes:
        trials: A row a fault: FAULT and SIZE; the spectrum's key, SPECTYPE and SNR; and the
            SCORE, CANDIDATE, KIND and FOF_CANDIDATE that it got with the fault in it.
        about: The `seed`, the `time`, a digest of the `scan` that was audited, and whether that
            has `older_scores` than the audit's detector gives.
        outdated: Whether the workspace's scan has changed since.
    """

    trials: pd.DataFrame
    about: dict[str, Any]
    outdated: bool = False

    @property
    def describes(self) -> str:
        """What the figures speak for."""
        batches = len(self.trials.drop_duplicates(["PRODUCTION", "BATCH"]))
        text = (
            f"{len(self.trials):,} faults of {self.trials['FAULT'].nunique()} kinds, planted in "
            f"random spectra of {batches:,} batch{'es' * (batches > 1)} on "
            f"{self.about['time'][:10]}. Real faults may have other shapes."
        )
        if self.about.get("older_scores"):
            text += " These figures are of today's detector, and the stored scores are of an older"
            text += " one: scan again."
        return text + " The scan has changed since: run `fiberscope audit` again." * self.outdated

    def completeness(self, *by: str, least: float | None = None) -> pd.DataFrame:
        """The share of faults found, with its 95% Clopper–Pearson interval.

        Args:
            by: Out of `GROUPS`. With none, there is one row.
            least: The smallest size that counts. By default all count if `by` has "size", and
                otherwise the plain ones.

        Returns:
            The columns of `by`; planted; found, fraction, low and high, for CANDIDATE; and the
            same four after `fof_`, for FOF_CANDIDATE in the batches large enough to have a map.
        """
        if unknown := set(by) - set(GROUPS):
            raise InputError(f"Completeness goes by {', '.join(GROUPS)}, not by {min(unknown)!r}")
        trials = self.trials
        if least is not None or "size" not in by:
            trials = trials[trials["SIZE"] >= (PLAIN_SIZE if least is None else least)]
        edges = [-np.inf, *_SNR_BANDS.values()]
        groups = {
            "kind": trials["FAULT"],
            "size": trials["SIZE"],
            "class": trials["SPECTYPE"].fillna("unknown"),
            "snr": pd.cut(trials["SNR"], edges, right=False, labels=list(_SNR_BANDS)),
        }
        grouped = trials.groupby([groups[name].rename(name) for name in by] or (lambda _: 0))
        table = grouped.size().to_frame("planted")
        for prefix, column in (("", "CANDIDATE"), ("fof_", "FOF_CANDIDATE")):
            found, tried = grouped[column].sum().astype(int), grouped[column].count().astype(int)
            table[f"{prefix}found"], table[f"{prefix}fraction"] = found, found / tried
            limits = np.where(tried > 0, clopper_pearson(found, tried), np.nan)
            table[f"{prefix}low"], table[f"{prefix}high"] = limits
        table = table.reset_index(drop=not by)
        return table.astype({"snr": str}) if "snr" in by else table

    def to_dict(self) -> dict[str, Any]:
        """Ready for JSON."""
        tables = {"completeness": ("kind", "size")} | {f"by_{name}": (name,) for name in GROUPS}
        return {"describes": self.describes, "plain_size": PLAIN_SIZE} | {
            name: json.loads(self.completeness(*by).to_json(orient="records"))
            for name, by in tables.items()
        }

    def save(self, path: Path) -> None:
        table = pa.Table.from_pandas(self.trials, preserve_index=False)
        about = table.schema.metadata | {b"fiberscope": json.dumps(self.about)}
        with atomic(path) as partial:
            pq.write_table(table.replace_schema_metadata(about), partial)


def load_audit(workspace: PathLike | Workspace) -> Audit | None:
    """The workspace's latest audit, if it has had one."""
    workspace = Workspace(workspace)
    if not (path := workspace.path / AUDIT_FILE).exists():
        return None
    try:
        table = pq.ParquetFile(path).read()
        about = json.loads(table.schema.metadata[b"fiberscope"])
    except (pa.ArrowInvalid, KeyError, TypeError) as error:
        raise InputError(f"{path} is damaged: run `fiberscope audit` again") from error
    return Audit(table.to_pandas(), about, about["scan"] != scan_stamp(workspace))


def scan_stamp(workspace: Workspace) -> str:
    """A digest that changes when a batch is added, or is scanned again with another outcome."""
    counts = ["PRODUCTION", "BATCH", "SPECTRA", "CANDIDATES", "FOF_CANDIDATES"]
    return hashlib.sha256(workspace.batches()[counts].to_csv(index=False).encode()).hexdigest()[:16]
