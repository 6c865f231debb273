"""The form that starts a campaign."""

import base64
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TypeVar

from fiberscope.campaigns import samples
from fiberscope.campaigns.campaigns import create_campaign
from fiberscope.dashboard.runtime.markup import asset, render
from fiberscope.dashboard.runtime.selections import held
from fiberscope.dashboard.runtime.session import Session
from fiberscope.errors import InputError
from fiberscope.labels.accounts import Accounts
from fiberscope.labels.campaign import Campaign, Sample

MAX_UPLOAD_BYTES = 20 * 2**20

Number = TypeVar("Number", int, float)


def form(session: Session) -> str:
    batches = session.workspace.batches()
    selection = held(session.arguments.get("selection", ""))
    columns = {"candidates": "CANDIDATES", "fof": "FOF_CANDIDATES", "all": "SPECTRA"}
    return render(
        asset("campaigns/form.html"),
        session=session,
        counts={name: int(batches[column].sum()) for name, column in columns.items()},
        programs=sorted(batches["PROGRAM"].dropna().unique()),
        surveys=sorted(batches["SURVEY"].dropna().unique()),
        tiles=batches["TILEID"].dropna().unique()[:3].tolist(),
        strata=list(samples.STRATA),
        selected=0 if selection is None else len(selection),
        expired=selection is None and "selection" in session.arguments,
        accounts=Accounts(session.store.database).names(),
        max_upload=MAX_UPLOAD_BYTES,
    )


def create(session: Session, fields: Mapping[str, str]) -> Campaign:
    """Start the campaign that the filled-in form describes, led by the visitor."""
    return create_campaign(
        session.store,
        fields["name"],
        _sample(session, fields),
        lead=session.inspector,
        inspectors=fields["inspectors"].split(","),
        views=number(fields["views"], "number of views", int) if fields["views"] else None,
        hide_score="hide_score" in fields,
    )


def number(text: str, what: str, kind: Callable[[str], Number]) -> Number:
    try:
        return kind(text)
    except ValueError:
        raise InputError(f"The {what} {text[:40]!r} is not a number that fits here") from None


def _sample(session: Session, fields: Mapping[str, str]) -> Sample:
    workspace, method = session.workspace, fields["method"]
    seed = number(fields["seed"] or "0", "seed", int)
    population = samples.Population(fields["of"], fields.get("program"), fields.get("survey"))
    if method == "random":
        size = number(fields["size"], "size", int)
        return samples.random_sample(workspace, size, population, seed=seed)
    if method == "stratified":
        size = number(fields["size"], "size", int)
        return samples.stratified_sample(workspace, size, fields["by"], population, seed=seed)
    if method == "tiles":
        tiles = fields["tiles"].replace(",", " ").split()
        return samples.tile_sample(workspace, tiles, population, seed=seed)
    if method == "random_tiles":
        count = number(fields["count"], "number of tiles", int)
        return samples.random_tile_sample(workspace, count, population, seed=seed)
    if method == "list":
        return _uploaded(session, fields["file_name"], fields["file_content"], seed)
    if (selection := held(session.arguments.get("selection", ""))) is None:
        raise InputError("The selection is no longer held: make it again on the map")
    return samples.selection_sample(selection, seed=seed)


def _uploaded(session: Session, name: str, encoded: str, seed: int) -> Sample:
    content = base64.b64decode(encoded)
    if not name:
        raise InputError("Choose a file with a TARGETID column")
    if len(content) > MAX_UPLOAD_BYTES:
        raise InputError(f"An upload may have {MAX_UPLOAD_BYTES >> 20} MB")
    known = (".fits", ".fit", ".parquet", ".xlsx", ".fits.gz")
    suffix = next((suffix for suffix in known if name.lower().endswith(suffix)), ".csv")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, f"upload{suffix}")  # the browser's name for it is not to be trusted
        path.write_bytes(content)
        try:
            return samples.list_sample(session.workspace, path, seed=seed)
        except InputError as error:
            raise InputError(str(error).replace(str(path), name[:100])) from None
