"""`fiberscope campaign`. These act as the lead, as anyone who can write the database could."""

import getpass
import json
import math
from pathlib import Path
from typing import Annotated

import typer

from fiberscope.cli.common import DEFAULT_WORKSPACE, WorkspaceOption, console, counted
from fiberscope.cli.export import Everything, Night, Production
from fiberscope.cli.labels import JsonOption, SchemeOption, open_store, print_table, print_tally
from fiberscope.errors import InputError

app = typer.Typer(no_args_is_help=True, help="Have a team label a sample, and get its results.")

_SAMPLE = "The sample (choose one)"
CatalogueOption = Annotated[
    str | None,
    typer.Option(
        help="Extrapolate a sample of tiles to these counts, as dark=191411,bright=463543."
    ),
]


@app.command()
def create(
    name: str,
    random: Annotated[
        int | None, typer.Option(help="Draw this many at random.", rich_help_panel=_SAMPLE)
    ] = None,
    tiles: Annotated[
        str | None,
        typer.Option(help="All candidates of these tiles: 1406,3473.", rich_help_panel=_SAMPLE),
    ] = None,
    random_tiles: Annotated[
        int | None,
        typer.Option(
            help="All candidates of this many random tiles of each program.",
            rich_help_panel=_SAMPLE,
        ),
    ] = None,
    targets: Annotated[
        Path | None, typer.Option(help="A table with TARGETID.", rich_help_panel=_SAMPLE)
    ] = None,
    stratify: Annotated[
        str | None,
        typer.Option(
            help="Split --random evenly by program, survey, kind, spectype, petal, tile or zwarn."
        ),
    ] = None,
    of: Annotated[
        str | None,
        typer.Option(
            help="Draw from: candidates (the default), fof (the paper's) or all (with --where)."
        ),
    ] = None,
    where: Annotated[
        str | None,
        typer.Option(help="Only spectra that pass, as in 'z > 2.5'. Alone, it takes them all."),
    ] = None,
    scheme: SchemeOption = None,
    program: Annotated[str | None, typer.Option(help="Draw from this program only.")] = None,
    survey: Annotated[str | None, typer.Option(help="Draw from this survey only.")] = None,
    production: Production = None,
    night: Night = None,
    everything: Everything = None,
    seed: Annotated[int, typer.Option(help="Of the draw and of the order.")] = 0,
    inspectors: Annotated[
        str, typer.Option(help="Names, separated by commas. By default the lead alone.")
    ] = "",
    views: Annotated[
        int | None, typer.Option(help="How many see each spectrum. By default 2, in a team.")
    ] = None,
    hide_score: Annotated[
        bool, typer.Option("--hide-score", help="Keep the score and its reason from inspectors.")
    ] = False,
    lead: Annotated[str | None, typer.Option(help="By default your login name.")] = None,
    workspace: WorkspaceOption = DEFAULT_WORKSPACE,
) -> None:
    """Draw a sample and deal it out to inspectors, who are blind to each other."""
    from fiberscope.campaigns import campaigns, samples
    from fiberscope.labels.accounts import Accounts

    ways = sum(way is not None for way in (random, tiles, random_tiles, targets))
    if ways > 1 or not (ways or where):
        raise InputError(
            "Choose the sample with one of --random, --tiles, --random-tiles, --targets, or --where"
        )
    if stratify and random is None:
        raise InputError("--stratify splits a random draw: give its size with --random")
    store = open_store(workspace)
    limits = program, survey, production, night, bool(everything), where
    of = of or ("all" if where else "candidates")
    population = samples.Population(of, *limits, {"store": store, "scheme": scheme})
    source, accounts = store.workspace, Accounts(store.database)
    if lead is None and accounts.names() and not accounts.find(getpass.getuser()):
        raise InputError(f"Name the account that leads with --lead: {', '.join(accounts.names())}")
    if random is not None and stratify:
        sample = samples.stratified_sample(source, random, stratify, population, seed=seed)
    elif random is not None or not ways:
        sample = samples.random_sample(source, random, population, seed=seed)
    elif tiles is not None:
        sample = samples.tile_sample(source, tiles.replace(",", " ").split(), population, seed=seed)
    elif random_tiles is not None:
        sample = samples.random_tile_sample(source, random_tiles, population, seed=seed)
    else:
        sample = samples.list_sample(source, str(targets), population, seed=seed)
    campaign = campaigns.create_campaign(
        store,
        name,
        sample,
        lead=lead or getpass.getuser(),
        inspectors=inspectors.split(","),
        views=views,
        hide_score=hide_score,
        scheme=scheme,
    )
    console.print(f"Started {campaign.name}, led by {campaign.lead}: {sample.design.description}")
    for person, _, total in campaigns.progress(store, name):
        console.print(f"  {person}: {counted(total, 'spectrum', 'spectra')}")
    console.print("They label on the Campaigns screen of `fiberscope serve`.")


@app.command("list")
def list_campaigns(workspace: WorkspaceOption = DEFAULT_WORKSPACE) -> None:
    """List the campaigns and how far they are."""
    from fiberscope.campaigns.campaigns import disputed, progress

    store, rows = open_store(workspace), []
    for c in store.campaigns():
        done = f"{sum(row.done for row in progress(store, c.name))}/{c.size * c.views}"
        conflicts, blind = len(disputed(store, c.name)), "yes" if c.blind else "no"
        rows.append((c.name, c.lead, c.scheme, c.size, done, conflicts, blind))
    if rows:
        print_table(("Campaign", "Lead", "Scheme", "Spectra", "Labels", "Conflicts", "Blind"), rows)
    else:
        console.print("No campaigns: start one with `fiberscope campaign create`")


@app.command()
def results(
    name: str,
    precision: Annotated[float, typer.Option(help="The wanted half-width, in percent.")] = 5,
    catalogue: CatalogueOption = None,
    as_json: JsonOption = False,
    workspace: WorkspaceOption = DEFAULT_WORKSPACE,
) -> None:
    """Progress, agreement, fractions, and the extrapolation where the sample supports it."""
    from fiberscope.campaigns.results import ALL, campaign_results, parse_catalogue

    sizes = parse_catalogue(catalogue or "")
    found = campaign_results(
        open_store(workspace), name, precision=precision / 100, catalogue=sizes
    )
    if as_json:
        console.print(json.dumps(found.to_dict(), indent=1))
        return
    print_tally(found.tally)
    for verdict in found.tally.scheme.quoted:
        for program, share in found.scatter[verdict].items():
            weighted = ", weighted by program" * (program == ALL)
            console.print(f"{verdict} with the scatter between tiles, {program}{weighted}: {share}")
    print_table(("Inspector", "Done", "Of"), found.progress)
    if not math.isnan(found.alpha):
        agreed = f"inspectors agree on {found.unanimous:,} of {found.compared:,} spectra"
        console.print(f"Krippendorff's alpha {found.alpha:.2f}; {agreed}")
    console.print(f"Conflicts: {found.conflicts:,} open, {found.settled:,} settled")
    if found.needed:
        console.print(str(found.needed))
    if (estimate := found.extrapolation) is None:
        console.print(f"No extrapolation. {found.obstacle}")
        return
    columns = {"Estimate": estimate.classes, "Pooled, for comparison": estimate.pooled}
    columns = {head: column for head, column in columns.items() if column}
    rows = [(verdict, *(c[verdict] for c in columns.values())) for verdict in estimate.classes]
    print_table((f"Of {estimate.total:,} {found.campaign.design.noun}", *columns), rows)
    console.print(estimate.basis)


@app.command()
def table(
    name: str,
    out: Annotated[Path, typer.Argument(help=".tex, .csv, .fits, .parquet or .xlsx")],
    catalogue: CatalogueOption = None,
    workspace: WorkspaceOption = DEFAULT_WORKSPACE,
) -> None:
    """Write the table for a paper: counts by tile and program, with fractions and intervals."""
    from fiberscope.campaigns.paper_table import write_paper_table
    from fiberscope.campaigns.results import campaign_results, parse_catalogue

    found = campaign_results(
        open_store(workspace), name, catalogue=parse_catalogue(catalogue or "")
    )
    console.print(f"Wrote {counted(write_paper_table(found, out), 'row')} to {out}")


@app.command()
def conflicts(name: str, workspace: WorkspaceOption = DEFAULT_WORKSPACE) -> None:
    """List the spectra that inspectors put in different classes."""
    from fiberscope.campaigns import campaigns

    waiting = campaigns.conflicts(open_store(workspace), name)
    for key, votes in waiting.items():
        said = ", ".join(f"{e.inspector}: {e.label.verdict}" for e in votes.by_inspector.values())
        console.print(f"{key.targetid}  {key.batch}  {said}")
    if not waiting:
        console.print("No open conflicts")


@app.command(context_settings={"ignore_unknown_options": True})  # a TARGETID can be negative
def settle(
    name: str,
    targetid: int,
    verdict: Annotated[str, typer.Argument(help="A class of the campaign's scheme, or Unsure.")],
    batch: Annotated[str | None, typer.Option(help="If the sample has the target twice.")] = None,
    comment: str = "",
    workspace: WorkspaceOption = DEFAULT_WORKSPACE,
) -> None:
    """Rule on one spectrum. The inspectors' own labels stay."""
    from fiberscope.campaigns import campaigns
    from fiberscope.labels.label import Label

    store = open_store(workspace)
    campaign = store.campaign(name)
    sample = store.members(campaign.id)
    keys = [key for key in sample if key.targetid == targetid and batch in (None, key.batch)]
    if len(keys) != 1:
        advice = ": choose with --batch, or settle it in the dashboard" * bool(keys)
        raise InputError(f"{name} has {len(keys)} spectra with TARGETID {targetid}{advice}")
    campaigns.settle(store, name, keys[0], Label(verdict, comment=comment), lead=campaign.lead)
    console.print(f"Settled; {counted(len(campaigns.disputed(store, name)), 'conflict')} left")


@app.command()
def unblind(name: str, workspace: WorkspaceOption = DEFAULT_WORKSPACE) -> None:
    """Let everyone see all labels and the results. This cannot be taken back."""
    from fiberscope.campaigns import campaigns

    store = open_store(workspace)
    campaigns.unblind(store, name, lead=store.campaign(name).lead)
    console.print(f"{name} is no longer blind")


@app.command()
def extend(
    name: str,
    more: Annotated[int, typer.Argument(help="Spectra or, for random tiles, tiles a program.")],
    workspace: WorkspaceOption = DEFAULT_WORKSPACE,
) -> None:
    """Carry a random draw further, for a narrower interval."""
    from fiberscope.campaigns import campaigns

    store = open_store(workspace)
    added = campaigns.extend(store, name, more, lead=store.campaign(name).lead)
    console.print(f"Added {counted(added, 'spectrum', 'spectra')} to {name}")


@app.command()
def discard(name: str, workspace: WorkspaceOption = DEFAULT_WORKSPACE) -> None:
    """Drop a campaign that has no labels yet."""
    from fiberscope.campaigns import campaigns

    store = open_store(workspace)
    campaigns.discard(store, name, lead=store.campaign(name).lead)
    console.print(f"Discarded {name}")


@app.command("hand-over")
def hand_over(
    name: str, giver: str, taker: str, workspace: WorkspaceOption = DEFAULT_WORKSPACE
) -> None:
    """Move what GIVER has yet to label to TAKER, who may be new to the campaign."""
    from fiberscope.campaigns import campaigns

    store = open_store(workspace)
    moved = campaigns.hand_over(store, name, giver, taker, lead=store.campaign(name).lead)
    console.print(campaigns.describe_hand_over(store, name, giver, taker, moved))
