"""What was read, cut and left unmatched: counted as it happens, and told at a scan's end."""

from collections import Counter
from collections.abc import Mapping

Account = Counter[str]

# The keys are stored with each batch. A line is a heading, and a phrase for each count.
_LINES = {
    "Passed over": {
        "earlier_nights": "as an earlier night of its tile",
        "other_groups": "as a folder of the production other than tiles/cumulative",
        "uncoadded": "as a spectra file beside its coadd",
        "copies": "as a copy of a file beside it",
        "not_spectra": "as a file that holds no spectra",
    },
    "Spectra": {"read": "read", "kept": "kept"},
    "Cut": {
        "not_target": "as no science target (OBJTYPE)",
        "bad_status": "for fiber status",
        "not_quasar": "by --quasars-only (undo it with --reset quasars-only)",
    },
    "Of those kept": {
        "kept_cut": "marked CUT and not scored (a quasar on a good fiber, or a listed target)",
        "no_weight": "with no usable pixel",
        "noise_estimated": "with no errors, so with their noise estimated",
        "arm_missing": "with an arm missing",
        "rescaled": "converted from another flux unit",
        "no_fit_row": "with no redshift (no row in the redshift file)",
        "no_fit_file": "with no redshift (none came with them)",
        "no_class": "with no class, and so no continuum (a quasar needs SPECTYPE QSO)",
        "out_of_range": "with no continuum (a quasar outside its redshift range)",
    },
    "From the catalogue": {
        "listed": "with its redshift",
        "unlisted": "not in it",
        "reclassed": "with a changed class",
        "presumed_quasar": "with no class, taken for QSO by redshift",
        "class_kept": "still GALAXY or STAR at a quasar's redshift (add a SPECTYPE column)",
    },
}
NOT_RUN = "not run: "  # begins a key that goes on with a check and why, and counts batches


def sentences(account: Mapping[str, int]) -> list[str]:
    """The counts that are not zero, a line for each heading."""
    lines = {
        heading: [f"{account[key]:,} {text}" for key, text in phrases.items() if account.get(key)]
        for heading, phrases in _LINES.items()
    }
    skipped = sorted((key.removeprefix(NOT_RUN), n) for key, n in account.items() if NOT_RUN in key)
    lines["Checks not run"] = [f"{what} ({n:,} batch{'es' * (n > 1)})" for what, n in skipped]
    return [f"{heading}: {'; '.join(parts)}." for heading, parts in lines.items() if parts]
