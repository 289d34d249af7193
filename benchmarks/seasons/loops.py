"""liftgate's loops. Each yields every week's arms, and then learns from that week's outcomes."""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import numpy as np
import pandas as pd

import liftgate
from benchmarks.seasons.world import WEEKS


def _loop(season, score):
    log, result = season.first_log(), None
    for week in range(1, WEEKS + 1):
        experiment = liftgate.Experiment.from_frame(
            log, **season.world.roles, id="id", strata="week"
        )
        try:
            result = liftgate.learn(experiment, after=result, **season.terms)
        except liftgate.LiftgateError as error:
            # As in production, a failed run leaves what was in use.
            print(f"{season}, week {week}: {error}", file=sys.stderr)
        if (scored := score(result, season.people(week))) is None:
            scored = _even_experiment(season, week)
        yield (arm := pd.Index(season.arms).get_indexer(scored.assigned_arm))
        log = pd.concat([log, scored.assign(y=season.outcomes(week, arm))], ignore_index=True)


def _even_experiment(season, week):
    shares, random = season.even_shares, np.random.default_rng([season.seed, week, 1])
    places = (random.permutation(season.size) + 0.5) / season.size
    return season.people(week).assign(
        assigned_arm=np.array(season.arms)[np.searchsorted(shares.cumsum(), places)],
        policy_version=0,
        **{f"propensity_{arm}": share for arm, share in zip(season.arms, shares, strict=True)},
    )


def default(season):
    """`learn` with its defaults, and `explore="auto"`."""

    def score(result, people):
        return None if result is None else result.score(people, explore="auto", seed=season.seed)

    return _loop(season, score)


def earlier(season):
    """Under release 0.2.0: the champion with `--explore 0.1`, and an even experiment until there
    is one. Validation is skipped, which saves time and spares this loop its false alarms."""
    from liftgate.scoring import score_file

    def score(result, people):
        if result is None or result.champion is None:
            return None
        with TemporaryDirectory() as folder:
            source, target = Path(folder, "people.parquet"), Path(folder, "scored.parquet")
            people.to_parquet(source)
            score_file(result.champion, source, target, version=1, explore=0.1, seed=season.seed)
            return pd.read_parquet(target)

    with patch("liftgate.promotion.learning.validate"):
        yield from _loop(season, score)
