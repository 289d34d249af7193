"""Commands that need no project."""

import csv
from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Option

from liftgate.cli.tables import print_table
from liftgate.core.errors import SettingsError

_Encoding = Annotated[str, Option(help="Of text files, such as cp932.")]
_Sheet = Annotated[str | None, Option(help="Of xlsx files.")]
_Missing = Annotated[str, Option(help="Extra codes for a missing value: -999,unknown.")]
_Decimal = Annotated[str | None, Option(help="The decimal mark, if the values do not show it.")]
_DayFirst = Annotated[
    bool | None, Option("--day-first/--month-first", help="Of dates such as 01/02/2024.")
]


def inspect(
    file: Annotated[Path, Argument(help="A data file, or a folder of them.")],
    encoding: _Encoding = "utf-8",
    sheet: _Sheet = None,
    missing: _Missing = "",
    decimal: _Decimal = None,
    day_first: _DayFirst = None,
) -> None:
    """Show what a file holds, and the `init` command that may fit it."""
    from liftgate.scaffold.advice import advice
    from liftgate.scaffold.profile import profile
    from liftgate.schema.settings import ReadOptions

    reading = {"encoding": encoding, "sheet": sheet, "decimal": decimal, "day_first": day_first}
    options = ReadOptions.parse(reading | {"missing": _names(missing)}, "data")
    found = profile(file, options)
    rows, columns = found.rows, found.columns
    print(f"{file}: {'' if found.whole else 'the first '}{rows:,} rows, {len(columns):,} columns")
    table = [
        {
            "Column": _printable(column.name or "(no name)"),
            "Kind": column.kind,
            "Blank": f"{rows - column.filled:,}",
            "Distinct": f"{column.distinct:,}",
            "Values": _printable(column.values, 50),
            "Likely missing codes": _printable(", ".join(column.missing_codes)),
        }
        for column in columns
    ]
    print_table(table)
    print("\n".join(_printable(line) for line in advice(file, options, found)))


def _printable(text: str, most: int | None = None) -> str:
    """A file's text, without the characters that a terminal would obey."""
    text = "".join(c if c.isprintable() else " " for c in text)
    return text if most is None or len(text) <= most else f"{text[: most - 1]}…"


def init(
    context: Context,
    folder: Annotated[Path, Argument(help="The project folder to make.")],
    treatment: Annotated[
        str, Option(help="The column that names each row's arm, or several: A,B.")
    ],
    control: Annotated[str, Option(help="The arm that means doing nothing.")],
    outcome: Annotated[str, Option(help="The column to improve.")],
    data: Annotated[
        str | None, Option(help="The experiment: a file, a folder, or an address such as s3://….")
    ] = None,
    query: Annotated[
        str | None, Option(help="SQL that gives the experiment, in place of --data.")
    ] = None,
    features: Annotated[
        str, Option(help="Columns known before treatment: A,B,C. With none, arms are compared.")
    ] = "",
    arms: Annotated[str | None, Option(help="Keep only these arms: A,B.")] = None,
    shares: Annotated[str, Option(help="The design: equal, observed or A=0.15,B=0.85.")] = "equal",
    id: Annotated[str | None, Option(help="The column that identifies a person.")] = None,
    repeated_ids: Annotated[str, Option(help="If an id repeats: fail, first or drop.")] = "fail",
    cluster: Annotated[str | None, Option(help="The unit that was randomized: A or A,B.")] = None,
    count: Annotated[str | None, Option(help="How many people each row stands for.")] = None,
    offers: Annotated[
        str, Option(help="Columns that say what each arm is made of, for data.offers: A,B.")
    ] = "",
    strata: Annotated[str | None, Option(help="The wave, site or year.")] = None,
    propensity: Annotated[str | None, Option(help="The logged chance of the row's arm.")] = None,
    eligible: Annotated[
        str, Option(help="True/false columns of who could get an arm: ARM=COLUMN,….")
    ] = "",
    time: Annotated[str | None, Option(help="The column of when each arm was drawn.")] = None,
    outcome_window: Annotated[
        str | None, Option(help="How long an outcome takes to arrive, such as 14d.")
    ] = None,
    as_of: Annotated[str | None, Option(help="The day of the export, if not today.")] = None,
    missing_outcome: Annotated[
        str | None, Option(help="What a blank outcome means: zero, or drop if it is unknown.")
    ] = None,
    categorical: Annotated[str, Option(help="Features whose numbers are labels: A,B.")] = "",
    encoding: _Encoding = "utf-8",
    sheet: _Sheet = None,
    missing: _Missing = "",
    decimal: _Decimal = None,
    day_first: _DayFirst = None,
    method: Annotated[str, Option(help="How to learn the policy.")] = "auto",
) -> None:
    """Make a project folder, with git and DVC, ready for `liftgate run`."""
    from liftgate.scaffold import create_project
    from liftgate.schema.settings import DataSettings
    from liftgate.sources.places import source_of

    factors = _names(treatment)
    # An option with the name of a key of `data:` sets that key. Those below list several values.
    keys = DataSettings.model_fields.keys() - {"query", "offers"}
    settings = {key: value for key, value in context.params.items() if key in keys} | {
        "treatment": tuple(factors) if len(factors) > 1 else "".join(factors),
        "control": "_".join(_names(control)) if len(factors) > 1 else control,
        "features": _names(features),
        "categorical": _names(categorical),
        "arms": None if arms is None else _names(arms),
        "cluster": tuple(_names(cluster)) if cluster else None,
        "eligible": _pairs(eligible, "--eligible", "ARM=COLUMN") if eligible else {},
        "missing": _names(missing),
    }
    if shares not in ("equal", "observed"):
        settings["shares"] = _pairs(shares, "--shares", "equal, observed or A=0.15,B=0.85")
    attributes = _names(offers) or (factors if len(factors) > 1 else [])
    for advice in create_project(folder, source_of(data, query), settings, method, attributes):
        print(f"Note: {_printable(advice)}")
    print(f"Made {folder}. Its settings are in params.yaml. Next, in that folder: liftgate run")


def _names(listed: str) -> list[str]:
    """Names between commas. One that holds a comma goes in double quotes, as in CSV."""
    rows = csv.reader(listed.splitlines(), skipinitialspace=True)
    return [name.strip() for row in rows for name in row if name.strip()]


def _pairs(given: str, option: str, form: str) -> dict[str, str]:
    pairs = [pair.rpartition("=") for pair in _names(given)]
    if not pairs or not all(arm for arm, _, _ in pairs):
        raise SettingsError(f"{option} takes {form}, not {given!r}.")
    return {arm.strip(): value.strip() for arm, _, value in pairs}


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


COMMANDS = (inspect, init, simulate)
