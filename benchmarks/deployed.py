"""The regret of what ends up in use, on random campaigns with faint effects.

python -m benchmarks.deployed [--worlds 150] [--first-seed 2000]
"""

import argparse

import numpy as np
from scipy.stats import ttest_ind

import liftgate
from benchmarks import worlds
from liftgate.experiment import CompressedLog


def plain_test(world):
    """The arm with the best mean, if Welch's two-sided test against control gives p < 0.05."""
    outcomes = world.log.groupby("arm").y
    best, control = outcomes.mean().idxmax(), world.arms[0]
    if best == control:
        return control
    test = ttest_ind(outcomes.get_group(best), outcomes.get_group(control), equal_var=False)
    return best if test.pvalue < 0.05 else control


def regrets(world):
    experiment = CompressedLog.from_frame(world.log, **world.roles)
    try:
        champion = (result := liftgate.learn(experiment)).champion
        ungated = result.evidence.trained
    except liftgate.LiftgateError:
        champion, ungated = None, liftgate.fit(experiment)
    return {
        "Control for all": world.regret(world.arms[0]),
        "A plain A/B test: ship the best arm if it is significant": world.regret(plain_test(world)),
        "liftgate, after its gate": world.regret(
            world.arms[0] if champion is None else champion.assign(world.people)
        ),
        "`auto` on all rows, with no gate": world.regret(ungated.assign(world.people)),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--worlds", type=int, default=150)
    parser.add_argument("--first-seed", type=int, default=2_000)
    arguments = parser.parse_args()
    seeds = range(arguments.first_seed, arguments.first_seed + arguments.worlds)
    results = [regrets(worlds.draw(seed)) for seed in seeds]
    print("| What ends up in use | Regret | Standard error |\n|---|---|---|")
    for name in results[0]:
        values = np.array([result[name] for result in results])
        print(f"| {name} | {values.mean():.2f} | {values.std(ddof=1) / len(values) ** 0.5:.2f} |")


if __name__ == "__main__":
    main()
