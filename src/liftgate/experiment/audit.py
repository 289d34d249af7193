"""What reading found and left out, so that no row disappears in silence."""

from dataclasses import dataclass, field

# So few blank outcomes are left out unasked, since they can move an estimate but little.
FEW_BLANKS_SHARE, FEW_BLANKS = 0.05, 10


def few_blanks(rows: float) -> float:
    return max(FEW_BLANKS_SHARE * rows, FEW_BLANKS)


@dataclass(frozen=True)
class Audit:
    rows_read: int = 0
    rows_without_arm: int = 0
    rows_of_other_arms: int = 0
    rows_of_older_strata: int = 0
    # Rows whose `outcome_window` has not passed.
    rows_too_young: int = 0
    # Rows logged with a probability of 1. Nothing was drawn, so they say nothing of any effect.
    rows_with_certain_arm: int = 0
    # Rows removed by `repeated_ids: first` or `drop`.
    rows_of_repeated_ids: int = 0
    # Under observed shares, the rows of strata in which nobody got control.
    rows_without_control: int = 0

    # The rows counted below were kept.

    # By outcome, the rows in which it is blank. They are `CompressedLog.lost`, unless set to zero.
    blank_outcomes: dict[str, int] = field(default_factory=dict)
    outcomes_set_to_zero: int = 0
    # Rows with a blank in a column of `data.eligible`, which counts as false.
    rows_without_eligibility: int = 0
    # Rows that count as seen by an earlier run because nothing proves them new.
    rows_in_doubt: int = 0
    # Rows that a policy assigned without logging its probabilities, and the files they are in.
    rows_without_probabilities: int = 0
    files_without_probabilities: tuple[str, ...] = ()
    # Within a stratum, or at one time if there are no strata, after `repeated_ids` was applied.
    repeated_ids: int = 0
    ids_in_two_arms: int = 0
    clusters_in_two_arms: int = 0
    # Whether ids or clusters that return keep their arm more often than a fresh draw would.
    arms_are_kept: bool = False
    # Whether the strata are matched pairs or other blocks, each of which is a unit.
    strata_are_blocks: bool = False
