import numpy as np
import pandas as pd
import pytest

from examples import twelve_waves
from examples.twelve_waves import REVERSAL, play
from liftgate.core.errors import LiftgateError
from liftgate.jobs.score import score
from tests.pipeline.projects import Folder


@pytest.mark.slow
def test_the_loop_notices_a_reversal_and_recovers(tmp_path, monkeypatch):
    # Four waves after the reversal show the recovery.
    monkeypatch.setattr(twelve_waves, "WAVES", REVERSAL + 4)
    folder = Folder(tmp_path)
    waves = list(play(tmp_path, run=lambda _: folder.run_stages()))
    assert next(wave for wave, health, *_ in waves if health.alerts) == REVERSAL
    withdrawn = [e.champion for e in folder.registry.history().events if e.action == "withdrawn"]
    assert withdrawn == [waves[REVERSAL - 1][1].version]

    errors = [
        (h.realised_gain.value - true) / h.realised_gain.standard_error for _, h, true, _ in waves
    ]
    assert np.abs(errors).max() < 3.5
    assert abs(np.mean(errors)) < 3 / np.sqrt(len(waves))

    # After the reversal, the best policy makes the offer to the 35 oldest of 62 ages.
    _, _, earned, _ = waves[-1]
    assert earned > 0.85 * (0.08 - 0.01) * 35 / 62

    # A wave scored without exploring has no probabilities, so it cannot be learned from.
    log = tmp_path / "data" / "raw" / "wave_13.csv"
    score(folder.project, tmp_path / "data" / "people.csv", log, waves[-1][1].version)
    scored = pd.read_csv(log).assign(wave=13, sent="2026-02-06", bought=np.arange(20_000) % 2)
    scored.to_csv(log, index=False)
    with pytest.raises(LiftgateError, match="probabilities"):
        folder.run_stages()
