"""A policy on disk: policy.json and the model's files, each with a checksum. Never a pickle."""

import hashlib
import io
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from liftgate.core.arrays import Floats
from liftgate.core.storage import (
    damaged,
    hash_content,
    hash_file,
    read_sealed,
    replacing,
    write_sealed,
)
from liftgate.decision.economics import Economics
from liftgate.decision.offers import Forecast
from liftgate.decision.problem import SPEND, TREATED
from liftgate.decision.sample import PricingSample
from liftgate.decision.shadow_prices import PriceRule, ShadowPrices
from liftgate.decision.side_models import Calibration, GuardrailModel, LevelModel, SideModels
from liftgate.models import load_model
from liftgate.schema.features import Schema

if TYPE_CHECKING:
    from liftgate.decision.priced_model import PricedModel

FORMAT = 3
_MANIFEST = "policy.json"
_PLAIN = ("method", "outcome", "id_column", "fixed", "own_prices_from", "details", "training")

Files = dict[str, bytes]


def save(policy: "PricedModel", folder: Path) -> None:
    files: Files = {}
    description = {
        **{name: getattr(policy, name) for name in _PLAIN},
        "arms": policy.arms,
        "arm_rows": policy.arm_rows,
        "outcome_spread": policy.outcome_spread,
        "cluster_columns": policy.cluster_columns,
        "economics": asdict(policy.economics),
        "threshold": [asdict(rule) for rule in policy.shadow_prices.rules],
        "slack": policy.slack,
        "average_effects": policy.average_effects,
        "schema": asdict(policy.schema),
        "calibrations": [asdict(curve) for curve in policy.calibrations],
        "model": policy.model.store(files),
        "variances": policy.variances and policy.variances.store(files),
        **_store_side_models(policy.side_models, files),
        "sample": _store_sample(policy.sample, files),
    }
    _write(folder, description, files)


def load(folder: Path) -> tuple[dict[str, Any], bool]:
    """A policy's fields, and False if it has yet to be made its best single arm."""
    stored, files = _read(folder)
    personalised = stored.get("personalised", True)
    if "personalised" in stored:
        stored = _from_format_1(stored)
    averages = np.array(stored["average_effects"])
    sample = (
        PricingSample.of_averages(averages)
        if stored["sample"] is None
        else _load_sample(stored["sample"], files)
    )
    if "arm_rows" not in stored:
        stored = _from_format_2(stored, sample)
    fields = {
        **{name: stored.get(name) for name in _PLAIN},
        "arms": tuple(stored["arms"]),
        "economics": Economics.from_json(stored["economics"]),
        "shadow_prices": ShadowPrices(tuple(PriceRule(**rule) for rule in stored["threshold"])),
        "slack": {name: tuple(charges) for name, charges in stored["slack"].items()},
        "average_effects": tuple(stored["average_effects"]),
        "schema": Schema.from_json(stored["schema"]),
        "calibrations": _curves(stored),
        "model": load_model(stored["model"], files),
        "variances": stored.get("variances") and load_model(stored["variances"], files),
        "side_models": _load_side_models(stored, files),
        "sample": sample,
        "arm_rows": tuple(stored["arm_rows"]),
        "outcome_spread": stored["outcome_spread"],
        "cluster_columns": tuple(stored["cluster_columns"]),
    }
    return fields, personalised


def _from_format_1(stored: dict[str, Any]) -> dict[str, Any]:
    """Format 1 has two limits, whose prices it calls `price` and `hurdle`."""
    arms = stored["arms"]
    return stored | {
        "economics": stored["economics"] | {"arms": arms, "per_outcome": [0.0] * len(arms)},
        "threshold": [
            {"prices": {SPEND: rule["price"], TREATED: rule["hurdle"]}, "weight": rule["weight"]}
            for rule in stored["threshold"]
        ],
        "slack": {},
        "level": None,
        "guardrails": {},
        "sample": None,
    }


def _from_format_2(stored: dict[str, Any], sample: PricingSample) -> dict[str, Any]:
    """Format 2 does not say how sure the model is. Its standard errors are taken to be a quarter
    of its effects, which is about the most that passes the gate."""
    size = float(np.sqrt(np.mean(sample.forecast.effects[:, 1:] ** 2))) or 1.0
    rows = [4.0**2] * len(stored["arms"])
    return stored | {"arm_rows": rows, "outcome_spread": size, "cluster_columns": []}


def _curves(stored: dict[str, Any]) -> tuple[Calibration, ...]:
    curves = stored["calibrations"]
    return tuple(Calibration(tuple(c["scores"]), tuple(c["effects"])) for c in curves)


def _store_side_models(models: SideModels, files: Files) -> dict[str, Any]:
    def stored(side: LevelModel | GuardrailModel) -> dict[str, Any]:
        curves = [asdict(curve) for curve in side.calibrations]
        return vars(side) | {"model": side.model.store(files), "calibrations": curves}

    return {
        "level": models.level and stored(models.level),
        "guardrails": {name: stored(guardrail) for name, guardrail in models.guardrails.items()},
    }


def _load_side_models(stored: dict[str, Any], files: Files) -> SideModels:
    level = stored["level"]
    return SideModels(
        level and LevelModel(load_model(level["model"], files), _curves(level), level["floor"]),
        {
            name: GuardrailModel(
                load_model(rail["model"], files),
                _curves(rail),
                tuple(rail["shifts"]),
                tuple(rail["variances"]),
            )
            for name, rail in stored["guardrails"].items()
        },
    )


def _store_sample(sample: PricingSample, files: Files) -> dict[str, Any]:
    def stored(array: Floats) -> str:
        name, buffer = f"sample-{len(files):04d}.npy", io.BytesIO()
        np.save(buffer, np.ascontiguousarray(array), allow_pickle=False)
        files[name] = buffer.getvalue()
        return name

    forecast = sample.forecast
    return {
        "count": stored(sample.count),
        "effects": stored(forecast.effects),
        "levels": None if forecast.levels is None else stored(forecast.levels),
        "side_effects": {name: stored(effects) for name, effects in forecast.side_effects.items()},
        "context": {name: stored(values) for name, values in sample.context.items()},
    }


def _load_sample(stored: dict[str, Any], files: Files) -> PricingSample:
    def array(name: str) -> Floats:
        loaded: Floats = np.load(io.BytesIO(files[name]), allow_pickle=False)
        return loaded

    side_effects, context = (
        {name: array(file) for name, file in stored[key].items()}
        for key in ("side_effects", "context")
    )
    levels = None if stored["levels"] is None else array(stored["levels"])
    forecast = Forecast(array(stored["effects"]), levels, side_effects)
    return PricingSample(forecast, context, array(stored["count"]))


def _write(folder: Path, description: dict[str, Any], files: Files) -> None:
    # Files are named by content and the manifest goes last, so saving over an older policy
    # leaves one of the two whole at every moment.
    checksums = {name: hashlib.sha256(content).hexdigest() for name, content in files.items()}
    for name, content in files.items():
        with replacing(_part(folder, checksums[name])) as draft:
            draft.write_bytes(content)
    write_sealed(folder / _MANIFEST, FORMAT, {**description, "files": checksums})
    current = {_part(folder, checksum) for checksum in checksums.values()}
    for stale in set(folder.glob("model-*.part")) - current:
        stale.unlink()


def _read(folder: Path) -> tuple[dict[str, Any], Files]:
    """What `_write` stored, after checking every byte of it."""
    description = read_sealed(folder / _MANIFEST, FORMAT)
    files = {}
    for name, expected in description.pop("files").items():
        path = _part(folder, expected)
        if not path.is_file() or hash_file(path) != expected:
            raise damaged(path)
        files[name] = path.read_bytes()
    return description, files


def policy_hash(folder: Path) -> str:
    """Identifies the policy in `folder`, model included."""
    return hash_content(read_sealed(folder / _MANIFEST, FORMAT))


def _part(folder: Path, checksum: str) -> Path:
    return folder / f"model-{checksum[:16]}.part"
