"""What a batch came to, in figures and in words."""

from dataclasses import dataclass

from liftgate.decision import Economics
from liftgate.decision.problem import PER_PERSON
from liftgate.report.wording import amount


@dataclass(frozen=True)
class ScoringSummary:
    rows: int
    # By arm, control first.
    people: dict[str, int]
    # The expected cost of all assigned arms together, and of the dearest arm for any one person.
    spend: float
    dearest: float
    # People by column, for the columns that have any.
    missing: dict[str, int]
    unseen: dict[str, int]
    missing_eligibility: dict[str, int]
    # By setting, the people who get control because of a contact rule.
    left_alone: dict[str, int]
    # As in `Assignment`.
    binding: tuple[str, ...]
    exceeded: tuple[str, ...]
    moved: int
    repeats: int
    # Fields that got an apostrophe, so that a spreadsheet does not run them.
    defused: int

    def lines(self, economics: Economics) -> list[str]:
        counted = {
            "Assigned": self.people,
            "Missing values": self.missing,
            "Categories unseen in training": self.unseen,
            "Missing eligibility, taken as not eligible": self.missing_eligibility,
            "Given control by a contact rule": self.left_alone,
        }
        lines = [
            f"{label}: {listed}."
            for label, counts in counted.items()
            if (listed := ", ".join(f"{name} {rows:,}" for name, rows in counts.items() if rows))
        ]
        if self.spend:
            label = "Expected cost" if any(economics.per_outcome) else "Cost"
            lines.append(f"{label}: {amount(self.spend, signed=False)}.")
        if self.repeats:
            lines.append(
                f"Rows that repeat an id or a cluster, and share its arm: {self.repeats:,}."
            )
        if self.defused:
            lines.append(f"Fields like formulas, given an apostrophe in front: {self.defused:,}.")
        return lines + self._on_limits(economics)

    def _on_limits(self, economics: Economics) -> list[str]:
        lines = []
        if self.binding:
            lines.append(f"Limits that changed who gets what: {', '.join(self.binding)}.")
        per_person = [name for name in self.exceeded if name in PER_PERSON]
        if per_person and self.moved:
            lines.append(
                f"Keeping {' and '.join(per_person)} on this batch changed the arm of "
                f"{self.moved:,} rows. A limit per person holds on each batch, however small; for "
                "a total over a list, use policy.total_budget or policy.capacity."
            )
        if economics.budget is not None and economics.budget > self.dearest:
            lines.append(
                f"policy.budget is per person, and {economics.budget:,.6g} is above the dearest "
                f"arm's cost of {self.dearest:,.6g}, so it limits nothing. If it is a total, use "
                "policy.total_budget."
            )
        if economics.has_totals and not economics.is_whole_list(self.rows):
            lines.append(
                f"This batch was decided as part of a list of {economics.people_in_list:,}, so it "
                "takes only its part of each total. If it is the whole list, set policy.list_size."
            )
        return lines
