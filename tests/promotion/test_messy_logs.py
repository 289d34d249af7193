"""Random settings and messy logs give the same run in one partition and in many."""

from dataclasses import asdict

import pytest

from liftgate.core.errors import NotEstimableError
from liftgate.evaluation.evidence import Evidence
from liftgate.promotion.learning import learn_validated, recipe_from
from liftgate.validation import validate
from tests.experiment.messy import messy_log

METHODS = [{"method": "two_model", "base": "linear"}, {"method": "best_arm"}]


def flat(value, path=""):
    """Nested dicts and lists as one dict of their leaves."""
    if not isinstance(value, dict | list | tuple):
        return {path: value}
    entries = value.items() if isinstance(value, dict) else enumerate(value)
    return {k: v for key, entry in entries for k, v in flat(entry, f"{path}/{key}").items()}


def differences(found, expected):
    def close(value):
        return pytest.approx(value, rel=1e-6, abs=1e-9) if isinstance(value, float) else value

    return {key for key in found | expected if found.get(key) != close(expected.get(key))}


def run(experiment, keys):
    validation = validate(experiment)
    found = {
        "audit": asdict(experiment.audit),
        "checks": [(check.name, check.passed, check.p_value) for check in validation.checks],
        "arms": validation.to_json()["arms"],
    }
    try:
        result = learn_validated(
            experiment, recipe_from(experiment.settings, keys, None), validation
        )
        found |= {"metrics": result.metrics, "decision": [result.status, result.reason]}
    except NotEstimableError as refusal:
        found["decision"] = str(refusal)
    return flat(found)


# The last three have exact sums.
@pytest.mark.parametrize("seed", [*range(10), 19, 27, 40])
def test_the_same_audit_checks_estimates_and_decision(tmp_path, monkeypatch, seed):
    log = messy_log(seed, rows=4800)
    path, keys = log.write(tmp_path / "log"), log.keys | METHODS[seed % 4 == 2]
    many = log.read(path, overflow=tmp_path / "rest", partitions=2 + seed % 4)
    assert many.partitions
    expected = run(one := log.read(path), keys)
    assert not differences(run(many, keys), expected)

    # So small a log is its own sample. Now add up the partitions, as for a large one.
    monkeypatch.setattr(Evidence, "is_sampled", True)
    added_up = run(many, keys)
    assert added_up.keys() == expected.keys()
    # People with equal features share a baseline only within a partition. The best single arm keeps
    # the limits, and the last wave gets its carry-over, within each partition.
    has_returns = log.frame.groupby(["id", "wave"]).ngroups > log.frame.id.nunique()
    is_exact = not ("guardrails" in keys or has_returns) and len(one.patterns.example) == one.rows
    for key in differences(added_up, expected) - {"/decision/1"}:
        estimate = key.rpartition("/")[0]
        assert not is_exact
        error = (
            expected.get(f"{estimate}/standard_error") or expected["/metrics/detectable_gain"] / 3
        )
        assert added_up[key] == pytest.approx(expected[key], abs=0.3 * error)
