"""A policy on disk: policy.json and the model's files, each with a checksum. Never a pickle."""

import hashlib
import io
from dataclasses import asdict, fields, is_dataclass
from pathlib import Path
from typing import Any

import numpy as np

from liftgate.allocation.problem import SPEND, TREATED
from liftgate.allocation.shadow_prices import PriceRule, ShadowPrices
from liftgate.core.arrays import Floats
from liftgate.core.storage import (
    Json,
    damaged,
    hash_content,
    hash_file,
    read_sealed,
    replacing,
    with_tuples,
    write_sealed,
)
from liftgate.decision.economics import Economics
from liftgate.decision.offers import Forecast
from liftgate.decision.sample import PricingSample
from liftgate.decision.settings import PolicySettings
from liftgate.decision.side_models import Calibration, GuardrailModel, LevelModel, SideModels
from liftgate.models import load_model
from liftgate.schema.features import Schema

FORMAT = 4
_MANIFEST = "policy.json"
_PLAIN = (
    *("arms", "method", "outcome", "id_column", "cluster_columns", "details", "training"),
    *("fixed", "own_prices_from", "average_effects", "arm_rows", "outcome_spread"),
)

Files = dict[str, bytes]


def save(policy: Any, folder: Path) -> None:
    """Write the fields of a `PricedModel`."""
    files: Files = {}
    description = _described(policy, files)
    del description["is_proven"]
    description["threshold"] = description.pop("shadow_prices")["rules"]
    description |= description.pop("side_models")
    description["sample"] |= description["sample"].pop("forecast")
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


def _described(value: Any, files: Files) -> Any:
    """As JSON, with models and arrays added to `files`."""
    match value:
        case _ if hasattr(value, "store"):
            return value.store(files)
        case np.ndarray():
            name, buffer = f"sample-{len(files):04d}.npy", io.BytesIO()
            np.save(buffer, np.ascontiguousarray(value), allow_pickle=False)
            files[name] = buffer.getvalue()
            return name
        case PolicySettings():
            return value.model_dump(mode="json")
        case Schema():
            return asdict(value)
        case dict():
            return {key: _described(item, files) for key, item in value.items()}
        case tuple():
            return [_described(item, files) for item in value]
        case _ if is_dataclass(value):
            return {f.name: _described(getattr(value, f.name), files) for f in fields(value)}
    return value


def load(folder: Path) -> tuple[Json, bool]:
    """The fields of a `PricedModel`, and False if it has yet to be made its best single arm."""
    stored, files = read_sealed(folder / _MANIFEST, FORMAT), {}
    for name, checksum in stored.pop("files").items():
        path = _part(folder, checksum)
        if not path.is_file() or hash_file(path) != checksum:
            raise damaged(path)
        files[name] = path.read_bytes()
    if "personalised" in stored:
        stored = _from_format_1(stored)
        sample = PricingSample.of_averages(np.array(stored["average_effects"]))
    else:
        sample = _sample(stored["sample"], files)
    if "arm_rows" not in stored:
        stored = _from_format_2(stored, sample)
    if "settings" not in stored["economics"]:
        stored["economics"] = _economics_of_format_3(stored["economics"], stored["arms"])

    def model_in(part: Json) -> Json:
        curves = (
            Calibration(tuple(c["scores"]), tuple(c["effects"])) for c in part["calibrations"]
        )
        return {"model": load_model(part["model"], files), "calibrations": tuple(curves)}

    level = stored["level"] and LevelModel(**stored["level"] | model_in(stored["level"]))
    guardrails = {
        name: GuardrailModel(**with_tuples(rail) | model_in(rail))
        for name, rail in stored["guardrails"].items()
    }
    economics, stored = with_tuples(stored["economics"]), with_tuples(stored)
    economics["settings"] = PolicySettings.parse(economics["settings"])
    found = {
        **{name: stored.get(name) for name in _PLAIN},
        **model_in(stored),
        "schema": Schema.from_json(stored["schema"]),
        "variances": stored.get("variances") and load_model(stored["variances"], files),
        "side_models": SideModels(level, guardrails),
        "economics": Economics(**economics),
        "shadow_prices": ShadowPrices(tuple(PriceRule(**rule) for rule in stored["threshold"])),
        "slack": with_tuples(stored["slack"]),
        "sample": sample,
    }
    return found, stored.get("personalised", True)


def _sample(stored: Json, files: Files) -> PricingSample:
    def array(name: str) -> Floats:
        return np.asarray(np.load(io.BytesIO(files[name]), allow_pickle=False))

    def arrays(key: str) -> dict[str, Floats]:
        return {name: array(file) for name, file in stored[key].items()}

    levels = None if stored["levels"] is None else array(stored["levels"])
    forecast = Forecast(array(stored["effects"]), levels, arrays("side_effects"))
    return PricingSample(forecast, arrays("context"), array(stored["count"]))


def _from_format_1(stored: Json) -> Json:
    """Format 1 has two limits, whose prices it calls `price` and `hurdle`."""
    rules = [
        {"prices": {SPEND: rule["price"], TREATED: rule["hurdle"]}, "weight": rule["weight"]}
        for rule in stored["threshold"]
    ]
    economics = stored["economics"] | {"per_outcome": [0.0] * len(stored["arms"])}
    lacked: Json = {"slack": {}, "level": None, "guardrails": {}}
    return stored | lacked | {"economics": economics, "threshold": rules}


def _from_format_2(stored: Json, sample: PricingSample) -> Json:
    """Format 2 does not say how sure the model is. Its standard errors are taken to be a quarter
    of its effects, which is about the most that passes the gate."""
    size = float(np.sqrt(np.mean(sample.forecast.effects[:, 1:] ** 2))) or 1.0
    rows = [4.0**2] * len(stored["arms"])
    return stored | {"arm_rows": rows, "outcome_spread": size, "cluster_columns": []}


def _economics_of_format_3(terms: Json, arms: list[str]) -> Json:
    """Up to format 3, prices are lists by arm, and a column is its bare name."""

    def amount(source: float | str) -> object:
        return {"column": source} if isinstance(source, str) else source

    costs = zip(arms, terms["costs"], terms["per_outcome"], strict=True)
    keys = {1: "max_increase", -1: "max_decrease"}
    settings = {
        "outcome_value": amount(terms["outcome_value"]),
        "costs": {a: {"fixed": amount(f), "per_outcome": amount(p)} for a, f, p in costs if f or p},
        "eligible": dict(terms.get("policy_eligible", ())),
        "capacity": dict(terms.get("capacity", ())),
        "guardrails": {
            rail["outcome"]: {keys[rail["direction"]]: rail["limit"]}
            for rail in terms.get("guardrails", ())
        },
        **{key: terms.get(key) for key in ("budget", "max_share", "total_budget", "list_size")},
        **{key: terms.get(key) for key in ("cooldown", "global_holdout")},
        "closed": terms.get("policy_closed"),
    }
    same = {key: terms[key] for key in ("closed", "latest_wave", "value_sign") if key in terms}
    drawn = dict(terms.get("data_eligible", ()))
    return same | {"arms": arms, "settings": settings, "data_eligible": drawn}


def policy_hash(folder: Path) -> str:
    """Identifies the policy in `folder`, model included."""
    return hash_content(read_sealed(folder / _MANIFEST, FORMAT))


def _part(folder: Path, checksum: str) -> Path:
    return folder / f"model-{checksum[:16]}.part"
