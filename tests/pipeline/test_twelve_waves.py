import numpy as np
import pandas as pd
import pytest

from examples.twelve_waves import REVERSAL, WAVES, play
from liftgate.core.errors import LiftgateError
from liftgate.jobs.score import score
from tests.pipeline.projects import Folder


@pytest.mark.slow
def test_the_loop_notices_a_reversal_and_recovers(tmp_path):
    folder = Folder(tmp_path)
    waves = list(play(tmp_path, retrain=lambda _: folder.run_stages()))
    alerts = [wave for wave, health, *_ in waves if health.alerts]
    assert REVERSAL <= alerts[0] <= REVERSAL + 1
    assert alerts[-1] < 10

    errors = [
        (h.realised_gain.value - true) / h.realised_gain.standard_error for _, h, true, *_ in waves
    ]
    assert np.abs(errors).max() < 3.5
    assert abs(np.mean(errors)) < 3 / np.sqrt(WAVES)

    # After the reversal, the best policy makes the offer to the 35 oldest of 62 ages.
    *_, last_health, _, _, earned = waves[-1]
    assert earned > 0.9 * (0.08 - 0.01) * 35 / 62
    promise = last_health.promised_gain
    assert abs(promise.value - earned) < 3.5 * promise.standard_error

    # A wave scored without exploring has no probabilities, so it cannot be learned from.
    log = tmp_path / "data" / "raw" / "wave_13.csv"
    score(folder.project, folder.project.local / "batch.csv", log)
    pd.read_csv(log).assign(wave=13, bought=np.arange(20_000) % 2).to_csv(log, index=False)
    with pytest.raises(LiftgateError, match="probabilities"):
        folder.run_stages()
