"""The files behind `dvc plots show`."""

import re
import shutil
from pathlib import Path

from liftgate.core.storage import Json, write_json
from liftgate.report.terms import DecisionTerms


def write_plots(folder: Path, figures: Json) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    direction = DecisionTerms.of_figures(figures).direction
    for number, (arm, curve) in enumerate(figures["curves"].items(), start=1):
        # DVC puts file names in its page unescaped, so they keep only letters and digits.
        name = "-".join([str(number), *re.findall(r"[^\W_]+", arm)])[:40] + ".json"
        rows = [
            {
                "share_treated": point["share"],
                "lowest_score_treated": direction * point["score"],
                **_band("gain", point["gain"]),
                "random": point["share"] * curve[-1]["gain"]["value"],
            }
            for point in curve
        ]
        write_json(folder / "uplift_by_rank" / name, rows)
        write_json(folder / "uplift_by_score" / name, rows[1:])
        deciles = [
            {"decile": row["decile"], "predicted": row["predicted"]}
            | _band("observed", row["difference"])
            for row in figures["deciles"][arm]
        ]
        write_json(folder / "deciles" / name, deciles)
    spend = [
        {"spend": point["spend"], "untargeted": point["untargeted"]["value"]}
        | _band("gain", point["gain"])
        for point in figures["spend_curve"]
    ]
    write_json(folder / "spend.json", spend)


def _band(name: str, estimate: Json | None) -> Json:
    known = estimate or {}
    return {name: known.get("value"), "low": known.get("low"), "high": known.get("high")}
