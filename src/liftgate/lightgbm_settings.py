"""What every LightGBM model here has in common."""

from typing import Any


def threads_for(rows: int) -> int:
    """LightGBM's `num_threads`: on few rows, waking other threads costs more than it saves."""
    return 1 if rows < 20_000 else 0


def settings_for(rows: int) -> dict[str, Any]:
    """Least squares on rows that each pool people, with one result on any number of threads."""
    return {
        "objective": "l2",
        # LightGBM's own minimums count rows. `min_sum_hessian_in_leaf` counts weights, so people.
        "min_data_in_leaf": 0,
        "min_data_in_bin": 1,
        "min_data_per_group": 1,
        "deterministic": True,
        "force_col_wise": True,
        "num_threads": threads_for(rows),
    }
