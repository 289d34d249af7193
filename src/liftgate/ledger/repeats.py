"""Where a person or a cluster was drawn twice in one day, which of the draws counts."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from liftgate.core.arrays import Flags, hash_together
from liftgate.ledger.cohorts import Cohort
from liftgate.ledger.columns import numbers_in
from liftgate.ledger.ledger import SentList
from liftgate.schema.ids import Clashes, folded_units
from liftgate.schema.labels import hash_labels
from liftgate.schema.rows import Rows
from liftgate.schema.scored import LIMIT_REACHED
from liftgate.schema.settings import ASSIGNED_ARM, PROPENSITY, DataSettings
from liftgate.schema.spelling import Spelling
from liftgate.sources.times import DAY, to_local

_REPLACED = "another decision for the same person and day counts in their place."
_IN_THE_LOG = "they have the id and time of a row of the log, which counts in their place."
DRAWN_AGAIN = "their cluster was drawn more than once that day, and another row stands for it."
# Chances that add up to 1 may fall short by rounding.
_SURE = 1 - 1e-6


def in_order_of_counting(sent: Sequence[SentList]) -> list[SentList]:
    """A list that is scored again replaces the first. Under a cooldown the second was drawn
    in the knowledge that the first went out, so the first stands."""
    lists = [each for each in sent if not each.is_service]
    replacing = [each for each in reversed(lists) if not each.contents[0].had_cooldown]
    following = [each for each in lists if each.contents[0].had_cooldown]
    return [*replacing, *following, *(each for each in sent if each.is_service)]


def repeated_people(cohort: Cohort, rivals: Sequence[Cohort], clashes: Clashes) -> dict[str, Flags]:
    """By the reason, the rows that give way to an earlier one of their own, or to a rival's."""

    def draws(of: Cohort) -> pd.DataFrame:
        return of.draws().assign(person=clashes.keys_of)

    own = draws(cohort)
    repeats = {_REPLACED: own.duplicated(["person", "day"]).to_numpy(copy=True)}
    repeats[_IN_THE_LOG] = np.zeros(len(own), dtype=bool)
    for rival in rivals:
        why, occasion = (_REPLACED, "day") if rival.is_list else (_IN_THE_LOG, "time")
        repeats[why] |= _is_among(own, draws(rival), ["person", occasion])
    return repeats


def is_by_cluster(cohort: Cohort) -> bool:
    """Whether a cluster's people share their arm. Without `data.cluster` they did not."""
    return bool(cohort.data.cluster_columns) and _share_arms(_cluster_draws(cohort), "time")


def repeated_clusters(cohort: Cohort, rivals: Sequence[Cohort]) -> Flags:
    """A log has room for one draw of a cluster a day. Another list, version or machine makes a
    second. Keeping the rows that agree with the first would favour the likelier arms."""
    own = _cluster_draws(cohort)
    again = own.duplicated(["cluster", "day"]) & (not _share_arms(own, "day"))
    for rival in rivals:
        again |= _is_among(own, _cluster_draws(rival), ["folded", "day"])
    return again.reindex(range(cohort.rows), fill_value=False).to_numpy(bool)


def in_a_cluster(rows: Rows, data: DataSettings) -> Flags:
    """Whoever came without a cluster, or was sure to get control, had no part in its draw."""
    is_alone = (numbers_in(rows, LIMIT_REACHED) == 1) & (numbers_in(rows, PROPENSITY) > _SURE)
    for name in data.cluster_columns:
        is_alone |= rows.column(name, "", data.spelling, optional=True).names_nobody()
    return np.asarray(~is_alone)


def _cluster_draws(cohort: Cohort) -> pd.DataFrame:
    """The rows that share their cluster's draw, by their number."""
    data, parts = cohort.data, []
    for rows, times in cohort.chunks():
        *cluster, arm = (
            rows.column(name, "", Spelling(), optional=True).values
            for name in (*data.cluster_columns, ASSIGNED_ARM)
        )
        columns = {
            "cluster": hash_together(list(map(hash_labels, cluster))),
            "folded": folded_units(cluster),
            "arm": hash_labels(arm),
            "time": times.utc,
            "day": to_local(times.utc, data.time_zone) // DAY,
            "shares_draw": in_a_cluster(rows, data) & (numbers_in(rows, LIMIT_REACHED) != 1),
        }
        parts.append(pd.DataFrame(columns))
    return pd.concat(parts, ignore_index=True).query("shares_draw")


def _share_arms(draws: pd.DataFrame, occasion: str) -> bool:
    distinct = draws.drop_duplicates(["cluster", occasion, "arm"])
    return not distinct.duplicated(["cluster", occasion]).any()


def _is_among(own: pd.DataFrame, others: pd.DataFrame, keys: list[str]) -> Flags:
    ours, theirs = (pd.util.hash_pandas_object(each[keys], index=False) for each in (own, others))
    return ours.isin(theirs).to_numpy()
