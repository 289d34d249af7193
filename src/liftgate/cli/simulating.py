"""The command that makes experiments with known truth."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option


def simulate(
    scenario: Annotated[str, Argument(help="Such as campaign, retention, programme or criteo.")],
    output: Annotated[Path, Option("--output", "-o", help="A .csv or .parquet file.")],
    rows: Annotated[int | None, Option(help="By default, the scenario's own size.")] = None,
    truth: Annotated[bool, Option(help="Add each arm's true mean as mean_<arm>.")] = False,
    seed: Annotated[int, Option(help="In retention and programme, also the week.")] = 0,
    people: Annotated[
        bool, Option("--people", help="Write a list to score: no arms, and no outcomes.")
    ] = False,
    respond_to: Annotated[
        Path | None, Option(help="Write this scored list with the outcomes of its arms.")
    ] = None,
) -> None:
    """Write a simulated experiment: features, arm and y."""
    import pyarrow as pa

    from liftgate.core.errors import SettingsError
    from liftgate.core.progress import track
    from liftgate.simulate import find_scenario, respond, stream
    from liftgate.sources.table import open_table
    from liftgate.sources.writing import write_table

    made = find_scenario(scenario, seed)
    if respond_to is not None:
        if people or rows is not None:
            raise SettingsError(
                "--respond-to takes its people from the list. Drop the other option."
            )
        write_table(output, respond(scenario, open_table(respond_to), seed, truth))
        print(f"Wrote {respond_to} with its outcomes to {output}.")
        return
    rows = made.default_rows if rows is None else rows
    batches = track(stream(scenario, rows, seed, truth, people), "Batches written")
    write_table(output, map(pa.table, batches))
    if people:
        print(f"Wrote {rows:,} people to {output}.")
        return
    shares = (
        f"{arm}={share:.6g}" for arm, share in zip(made.arms, made.shares, strict=True) if share
    )
    calendar = {"new": " --id customer --strata week", "returning": " --id customer --time sent"}
    print(
        f"Wrote {rows:,} rows to {output}. {made.description}\n"
        f"For init: --treatment arm --control {made.arms[0]} --outcome y "
        f"--features {','.join(made.features)} --shares {','.join(shares)}"
        + calendar.get(made.calendar or "", "")
    )
    for arm, column in made.eligible.items():
        print(f"Then, under data: in params.yaml: eligible: {{{arm}: {column}}}")


COMMANDS = (simulate,)
