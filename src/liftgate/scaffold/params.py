"""A new project's params.yaml: what the user said, and the few keys that most change next."""

import io
import sys

from ruamel.yaml import YAML

from liftgate.project.config import Config

_ALWAYS_SHOWN = ("treatment", "control", "outcome", "features", "shares")
_COMMENTS = {
    "treatment": "the column of arms",
    "control": "the arm that means doing nothing",
    "outcome": "the column to improve",
    "features": "known before the arm was drawn",
    "shares": "the design: equal, or a share for each arm",
    "waive": "checks that may fail without stopping a run",
    "outcome_value": "money per unit of outcome; negative if less is better",
    "costs": "money per person, by arm, such as {mail: 0.5}",
    "budget": "the most to spend per person of a list",
    "max_share": "the largest share of a list to treat",
    "confidence": "how sure a gain must be, to be promoted",
}


def params_text(config: Config) -> str:
    settings = config.to_json()
    changed = config.data.model_dump(mode="json", exclude_defaults=True)
    first = [key for key in ("path", "query") if key in changed]
    shown = {
        "data": dict.fromkeys((*first, *_ALWAYS_SHOWN, *changed)),
        "validate": ("waive",),
        "train": ("method",),
        "policy": ("outcome_value", "costs", "budget", "max_share"),
        "promote": ("confidence",),
    }
    lines = ["# liftgate's docs/settings.md lists every key."]
    for section, keys in shown.items():
        lines.append(f"{section}:")
        for key in keys:
            if key == "offers":
                # One line for each, so that one more launches an offer.
                lines.append("  offers:")
                offers = settings[section][key].items()
                lines += [f"    {_inline(arm)}: {_inline(own)}" for arm, own in offers]
                continue
            line = f"  {key}: {_inline(settings[section][key])}"
            lines.append(f"{line:<32}  # {_COMMENTS[key]}" if key in _COMMENTS else line)
    return "\n".join(lines) + "\n"


def _inline(value: object) -> str:
    yaml, text = YAML(typ="safe", pure=True), io.StringIO()
    yaml.default_flow_style, yaml.width = True, sys.maxsize
    yaml.representer.sort_base_mapping_type_on_output = False
    # Written as YAML 1.1, which quotes `No` and `on`, so that every YAML reader sees text.
    yaml.version = (1, 1)
    yaml.dump([value], text)
    return text.getvalue().partition("[")[2].rstrip().removesuffix("]")
