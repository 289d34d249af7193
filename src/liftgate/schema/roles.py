"""The columns that cells carry for sections other than `data:`."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from liftgate.core.errors import SettingsError

ContextKind = Literal["number", "flag", "category"]


@dataclass(frozen=True)
class ExtraColumns:
    """Context keeps cells apart, though no model sees it. Outcomes are averaged within cells."""

    # The kind of each column; None to infer it, as for a feature.
    context: Mapping[str, ContextKind | None] = field(default_factory=dict)
    outcomes: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        # In one order, so that the same columns make the same cells whoever names them first.
        object.__setattr__(self, "context", dict(sorted(self.context.items())))
        object.__setattr__(self, "outcomes", tuple(sorted(set(self.outcomes))))

    def __bool__(self) -> bool:
        return bool(self.context or self.outcomes)

    @property
    def names(self) -> tuple[str, ...]:
        return (*self.context, *self.outcomes)

    def __or__(self, other: "ExtraColumns") -> "ExtraColumns":
        context = dict(self.context)
        for name, kind in other.context.items():
            kinds = {context.get(name), kind} - {None}
            if len(kinds) > 1 and "category" in kinds:
                raise SettingsError(
                    f"The column {name!r} is used both as labels and as numbers. "
                    "Give each use a column of its own."
                )
            # A flag is a number too.
            context[name] = "flag" if "flag" in kinds else kind or context.get(name)
        return ExtraColumns(context, (*self.outcomes, *other.outcomes))

    def to_json(self) -> dict[str, Any]:
        return {"context": dict(self.context), "outcomes": list(self.outcomes)}


NO_EXTRA_COLUMNS = ExtraColumns()
