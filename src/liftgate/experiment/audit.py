"""What reading found and left out, so that no row disappears in silence."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Audit:
    rows_read: int = 0
    rows_without_arm: int = 0
    rows_of_other_arms: int = 0
    rows_of_older_strata: int = 0
    # Rows removed by `repeated_ids: first` or `drop`.
    rows_of_repeated_ids: int = 0
    # Rows that a policy assigned without logging its probabilities, and the files they are in.
    rows_without_probabilities: int = 0
    files_without_probabilities: tuple[str, ...] = ()
    # The next three are counted within a stratum, after `repeated_ids` was applied.
    repeated_ids: int = 0
    ids_in_two_arms: int = 0
    clusters_in_two_arms: int = 0
