"""The service's OpenAPI schema, made from the columns of what is in use."""

from liftgate.core.storage import Json
from liftgate.schema.features import Feature
from liftgate.schema.settings import ASSIGNED_ARM, GLOBAL_HOLDOUT, POLICY_VERSION, PROPENSITY
from liftgate.serving.decider import Decider
from liftgate.serving.requests import MOST_BODY_BYTES, MOST_PEOPLE

_REFUSALS = {
    "400": "The body is not JSON.",
    "401": "The token is wrong.",
    "403": "There is no token, and the request comes from a browser.",
    "413": f"There are more than {MOST_PEOPLE:,} people or {MOST_BODY_BYTES >> 20} MiB.",
    "422": "A field is absent or cannot be read. Nobody in the request is decided.",
    "503": "The decision log cannot be written.",
}


def openapi(decider: Decider, needs_token: bool) -> Json:
    refusal = _content(_object({"detail": _typed("string")}))
    assign = {
        "operationId": "assign",
        "summary": "Decide an arm for one person, or for each of a list.",
        "security": [{"token": []}] if needs_token else [],
        "requestBody": {"required": True, **_content(_one_or_list("Person"))},
        "responses": {
            "200": {"description": "The answers, in order.", **_content(_one_or_list("Answer"))},
            **{status: {"description": why, **refusal} for status, why in _REFUSALS.items()},
        },
    }
    health = {
        "status": {"enum": ["ok", "degraded"]},
        POLICY_VERSION: _typed("integer", "null"),
        "problems": {"type": "array", "items": _typed("string")},
    }
    state = {"200": {"description": "The service's state.", **_content(_object(health))}}
    return {
        "openapi": "3.1.0",
        "info": {"title": "liftgate", "version": str(decider)},
        "paths": {
            "/assign": {"post": assign},
            "/health": {"get": {"operationId": "health", "responses": state}},
        },
        "components": {
            "schemas": {"Person": _person(decider), "Answer": _answer(decider)},
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }


def _person(decider: Decider) -> Json:
    fields, sides = decider.fields, decider.sides
    types = dict.fromkeys(fields.names, _typed("string", "number", "boolean", "null"))
    for side in sides:
        for name, kind in side.policy.economics.extra_columns.context.items():
            types[name] = _typed("number", "null", *["boolean"] * (kind == "flag"))
        types |= {feature.name: _feature(feature) for feature in side.policy.schema.features}
    types |= dict.fromkeys(fields.ids, _typed("string", "integer"))
    required = [*fields.ids] if fields.require_ids else []
    required += [name for side in sides for name in side.columns]
    return _object(types, list(dict.fromkeys(required)))


def _feature(feature: Feature) -> Json:
    if feature.kind == "date":
        return _typed("string", "null") | {"description": "A date or a time, as in ISO 8601."}
    if feature.kind == "number":
        return _typed("number", "null", *["boolean"] * feature.parser.truth)
    # No list of levels: an unknown one counts as missing, and they come from people's rows.
    return _typed("string", "number", "boolean", "null") | {"description": "A category."}


def _answer(decider: Decider) -> Json:
    sides = decider.sides
    arms = dict.fromkeys(arm for side in sides for arm in side.policy.arms)
    numbers = [name for side in sides for name in (*side.policy.score_columns, *side.labels)]
    if sides and decider.explore:
        numbers += [PROPENSITY, *(n for side in sides for n in side.policy.propensity_columns)]
    types = {ASSIGNED_ARM: _typed("string") | {"enum": list(arms) or [decider.data.control]}}
    types |= dict.fromkeys(numbers, _typed("number")) | {POLICY_VERSION: _typed("integer", "null")}
    if any(side.policy.economics.settings.global_holdout for side in sides):
        types[GLOBAL_HOLDOUT] = _typed("boolean")
    return _object(types, [ASSIGNED_ARM, POLICY_VERSION])


def _typed(*types: str) -> Json:
    return {"type": list(types) if len(types) > 1 else types[0]}


def _object(properties: Json, required: list[str] | None = None) -> Json:
    needed = list(properties) if required is None else required
    return {"type": "object", "properties": properties, "required": needed}


def _one_or_list(name: str) -> Json:
    one = {"$ref": f"#/components/schemas/{name}"}
    return {"oneOf": [one, {"type": "array", "items": one, "maxItems": MOST_PEOPLE}]}


def _content(schema: Json) -> Json:
    return {"content": {"application/json": {"schema": schema}}}
