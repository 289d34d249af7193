"""Is anybody in the log twice, where no id says so?

Equal rows prove nothing, since different people can agree in every column. Copies show in ways
that chance does not: in their order, in how often rows occur, and in sharing their arm.
"""

import numpy as np

from liftgate.core.arrays import Flags, Hashes, Integers, mix, sum_by
from liftgate.core.groups import cross_sums, distinct, hash_rows
from liftgate.experiment import CompressedLog, RowSample
from liftgate.experiment.cells import Cells
from liftgate.validation.criteria import Criterion, Figure
from liftgate.validation.log import Log
from liftgate.validation.tables import tail
from liftgate.validation.units import Units, joined

# A file's first rows are looked for in the others. A power of two.
_HEAD_ROWS = 128
# Chance repeats a head with this much information in no log of any size.
_FEWEST_BITS_IN_HEAD = 60
# Fewer kinds of row, responders or groups of equal features can agree by chance.
_FEWEST_KINDS = 10
_MOST_COPIES = 4
# So many different counts are all multiples of one number by chance once in 16,000 times.
_FEWEST_COUNTS = 14
_COMPARED_CELLS = 200_000
# Copies of a smaller share of the rows leave every standard error as it is.
_MATERIAL_SHARE = 0.01
# No number of copies gives a p-value this small, so a feature really does predict the arm.
_GROSS_IMBALANCE = 1e-15


def repeated_rows(log: Log) -> Criterion:
    settings, sample = log.settings, log.experiment.row_sample
    certain, tests = [], []
    # Errors sum over a cluster or a returning person, however often their rows occur.
    independent = log.units.unit is None
    if settings.id is None and sample is not None:
        certain = _repeated_files(sample)
        # Small blocks give each arm the same few people, who may well be alike.
        small = len(sample.arm) <= _MOST_COPIES * len(log.experiment.strata) * len(log.arms)
        if independent and sample.complete and not (certain or small):
            certain = _counted_copies(sample)
    # Where a feature all but gives the arm away, equal features share an arm without copies.
    is_balanced = all(test.value >= _GROSS_IMBALANCE for test in log.imbalance)
    # Ids that never repeat may only number the rows, copies included, so this applies to them too.
    if independent and is_balanced and not certain:
        tests = _shared_arms(log.experiment)
    return Criterion(
        "Ids show whether anybody is repeated" if settings.id else "No file or row is a copy",
        "A copy counts as new evidence, so noise would pass for a gain. Remove the repeated files "
        "or rows, or name the person in data.id. If groups with equal features were randomized "
        "together, name them in data.cluster.",
        faults=certain,
        tests=tests,
    )


def _repeated_files(sample: RowSample) -> list[Figure]:
    starts = np.flatnonzero(np.diff(sample.file, prepend=-1))
    if len(starts) < 2 or len(sample.file) < _HEAD_ROWS:
        return []
    alike = _stretches_like_a_head(sample.content, starts)
    # A second export may bring outcomes that were late for the first, so its rows differ.
    arms = mix(sample.arm.astype(np.uint64))
    alike += [p for p in _stretches_like_a_head(arms, starts) if _share_responders(sample, *p)]
    pairs = {(int(sample.file[one]), int(sample.file[other])) for one, other in alike}
    if sample.complete:
        pairs |= _files_with_one_content(sample, starts)
    return [
        Figure(1, f"the files {sample.files[one]} and {sample.files[other]} hold the same rows")
        for one, other in sorted(pairs)
    ]


def _stretches_like_a_head(rows: Hashes, starts: Integers) -> list[tuple[int, int]]:
    """Pairs of places in two files where one file's first rows begin, in the same order."""
    window, width = rows, 1
    while width < _HEAD_ROWS:
        window, width = mix(mix(window[:-width]) ^ window[width:]), 2 * width
    long = np.diff(starts, append=len(rows)) >= _HEAD_ROWS
    heads = [start for start in starts[long] if _is_varied(rows[start:][:_HEAD_ROWS])]
    places = np.flatnonzero(np.isin(window, window[heads]))
    pairs = []
    for head in np.unique(window[heads]):
        found = places[window[places] == head]
        # What recurs within a file is a pattern, not a mark of these rows.
        if np.diff(np.searchsorted(starts, found, side="right")).all():
            pairs += [(int(found[0]), int(other)) for other in found[1:]]
    return pairs


def _share_responders(sample: RowSample, one: int, other: int) -> bool:
    """Whether, from these places on, the few who responded in one file did so in the other too.
    Equal arms alone may come from one seed, or from a standing holdout."""
    stops = np.searchsorted(sample.file, sample.file[[one, other]], side="right")
    length = min(stops[0] - one, stops[1] - other)
    spans = slice(one, one + length), slice(other, other + length)
    fewer, more = sorted((np.nan_to_num(sample.outcome[span]) != 0 for span in spans), key=np.sum)
    same = sample.content[spans[0]] == sample.content[spans[1]]
    telling = fewer.sum() >= 2 * _FEWEST_KINDS and more.mean() < 0.5
    return bool(telling and same[fewer].mean() > 0.95)


def _is_varied(content: Hashes) -> bool:
    """Whether chance would not repeat these rows: most differ, or each says little of the next."""
    kinds, kind = np.unique(content, return_inverse=True)
    steps, uses = np.unique(kind[:-1] * len(kinds) + kind[1:], return_counts=True)
    bits = uses @ np.log2(np.bincount(kind[:-1])[steps // len(kinds)] / uses)
    return bool(len(kinds) > len(content) / 2 or bits >= _FEWEST_BITS_IN_HEAD)


def _files_with_one_content(sample: RowSample, starts: Integers) -> set[tuple[int, int]]:
    """Files that hold the very same rows, in any order."""
    sums = np.add.reduceat(mix(sample.content), starts)
    first, group = distinct(sums)
    stops = np.append(starts[1:], len(sample.file))
    return {
        (int(sample.file[starts[first[group[copy]]]]), int(sample.file[starts[copy]]))
        for copy in np.flatnonzero(first[group] != np.arange(len(starts)))
        if stops[copy] - starts[copy] >= _HEAD_ROWS
        and len(np.unique(sample.content[starts[copy] : stops[copy]])) >= _FEWEST_KINDS
    }


def _counted_copies(sample: RowSample) -> list[Figure]:
    """Among independent people, how often a row occurs follows a mixture of Poisson laws. The
    numbers of rows that occur k - 1, k and k + 1 times then satisfy n(k)² ≤ 1.5 n(k - 1) n(k + 1).
    """
    times = np.unique(sample.content, return_counts=True)[1]
    counts = np.unique(times)
    if len(counts) >= _FEWEST_COUNTS and 1 < (copies := np.gcd.reduce(counts)) <= _MOST_COPIES:
        return [Figure(1, f"every row is repeated, and occurs a multiple of {copies} times")]
    rows = np.bincount(times.clip(max=_MOST_COPIES + 2), minlength=_MOST_COPIES + 2)
    least, most = np.maximum(rows - 4 * np.sqrt(rows), 0), rows + 4 * np.sqrt(rows) + 16
    for copies in range(2, _MOST_COPIES + 1):
        if least[copies] ** 2 > 3 * most[copies - 1] * most[copies + 1]:
            complaint = f"{rows[copies]:,} rows are repeated, and occur exactly {copies} times each"
            return [Figure(rows[copies], complaint)]
    return []


def _shared_arms(experiment: CompressedLog) -> list[Figure]:
    """People with equal features got their arms independently; copies have the same arm."""
    if np.isnan(experiment.design.probabilities).any() or not experiment.schema.features:
        return []
    sample, arms = experiment.sample(), len(experiment.arms)
    part = _COMPARED_CELLS / max(len(sample.cells), 1) * sample.rows / max(experiment.rows, 1)

    def is_compared(cells: Cells) -> Flags:
        """All or none of each set of features, in whichever partitions its rows lie. The sum of
        the features' bits is much quicker than their hash, and as good for sampling."""
        bits = np.einsum("cf->c", cells.features.view(np.uint32)) * np.uint32(0x9E3779B1)
        return np.asarray(bits < 2.0**32 * part)

    if not len((compared := experiment.gathered(is_compared)).cells):
        return []
    units = Units.of(compared)
    arm, count, chances = units.arm, units.count, units.shares[units.block]
    first, group = distinct(hash_rows(list(joined(compared, "features").T), len(arm)))
    people, taken = sum_by(group, count), chances[np.arange(len(arm)), arm]
    if np.count_nonzero(people > 1) < _FEWEST_KINDS or not (taken > 0).all():
        return []
    # Each person's arm as a centred vector. The product of two is 1 / chance - 1 for one arm,
    # -1 for different arms, and so 0 on average for independent people.
    sums = cross_sums(group, arm, count / np.sqrt(taken), (len(first), arms))
    sums -= np.column_stack([sum_by(group, count * np.sqrt(column)) for column in chances.T])
    products = (sums**2).sum(axis=1) - sum_by(group, count * (1 / taken - 1))
    excess = (products / people).sum()
    variance = 2 * (arms - 1) * (1 - 1 / people).sum()
    share = max(excess, 0) / (arms - 1) / len(people)
    p_value = tail(np.array(excess), np.array(variance), 1 / taken.min() + 4) / 2
    complaint = (
        "rows with equal features share their arm far more often than a draw allows, so about "
        f"{share / (1 + share):.0%} of the rows seem to be repeats"
    )
    return [Figure(float(p_value) if share >= _MATERIAL_SHARE else 1.0, complaint)]
