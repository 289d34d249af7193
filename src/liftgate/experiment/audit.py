"""What reading found and left out, so that no row disappears in silence."""

from dataclasses import dataclass, field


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

    # Rows beyond the random sample that memory holds. If there are any, every other count but
    # `rows_read`, `rows_without_arm` and `rows_in_doubt` is of that sample.
    rows_on_disk: int = 0
    # One person in this many is in that sample.
    thinning: int = 1
    # By arm, the people on disk whose design was declared or logged, blank outcomes included; the
    # number that the design leads one to expect; and its variance.
    arms_on_disk: tuple[tuple[float, ...], ...] = ()

    # The rows counted below were kept.

    # By outcome, the rows in which it is blank. They are `Experiment.lost`, unless set to zero.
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
