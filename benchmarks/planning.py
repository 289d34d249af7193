"""How often the gate promotes a test of the size that `plan` gives for 80%.

python -m benchmarks.planning [--replicates 1000] [CASE ...]

A plan is made from a fresh earlier experiment for every 20 tests. Validation is left out.
"""

import argparse
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

import liftgate
from benchmarks.gate import CHEAP, Campaign

EARLIER_ROWS = 50_000
GROUPS = 4
TESTS_PER_PLAN = 20


@dataclass(frozen=True)
class Case:
    """`means` gives each arm's true mean outcome in the test, for all or by group, with control
    first. `gain` is what the last arm then gains over what is in use."""

    text: str
    means: dict
    gain: float
    # The keys of `learn`.
    keys: dict = field(default_factory=dict)
    outcome: str = "binary"
    # The last arm's mean in the earlier experiment, if it was another.
    before: object = None
    # If given, the keys of an earlier run that the test follows, on the same log.
    earlier_run: dict | None = None
    earlier_rows: int = EARLIER_ROWS
    method: str = "best_arm"

    def draw(self, random, rows, shares, means):
        arm = random.choice(len(means), rows, p=[shares.get(name, 0) for name in means])
        group = random.integers(GROUPS, size=rows)
        mean = np.array([np.resize(each, GROUPS) for each in means.values()])[arm, group]
        if self.outcome == "continuous":
            y = mean + group + random.normal(size=rows)
        elif self.outcome == "revenue":
            y = (random.random(rows) < mean / 50) * random.gamma(2, 25, rows)
        else:
            y = (random.random(rows) < mean).astype(np.int8)
        return pd.DataFrame(
            {
                "group": pd.Categorical.from_codes(group, [f"g{n}" for n in range(GROUPS)]),
                "today": pd.Categorical.from_codes(group % 2, ["old", "none"]),
                "arm": pd.Categorical.from_codes(arm, list(means)),
                "y": y,
            }
        )

    def promotions(self, replicates, seed=1):
        """The median size of a test, and the share that are promoted."""
        random = np.random.default_rng(seed)
        plans = [self._tests(random) for _ in range(max(replicates // TESTS_PER_PLAN, 1))]
        sizes, promoted = zip(*plans, strict=True)
        return np.median(sizes), np.mean(promoted)

    def _tests(self, random):
        new = list(self.means)[-1]
        then = self.means if self.before is None else self.means | {new: self.before}
        equal = dict.fromkeys(then, 1 / len(then))
        log = self.draw(random, self.earlier_rows, equal, then).assign(
            wave=0, person=lambda rows: -1 - rows.index
        )
        campaign = Campaign(data={"shares": "observed", "strata": "wave", "id": "person"})
        first = campaign.run(log, **(self.earlier_run or {"method": "best_arm"}) | self.keys)
        after = first if self.earlier_run else None
        if after and after.champion and (after.champion.assign(log) == new).any():
            # Luck has put the new arm in use already, so there is nothing to plan.
            return self._tests(random)
        plan = liftgate.plan(
            first.evidence.experiment, self.gain, arm=new, after=after, **self.keys
        )
        promoted = 0
        for _ in range(TESTS_PER_PLAN):
            test = self.draw(random, plan.people, plan.shares, self.means).assign(
                wave=1, person=lambda rows: rows.index
            )
            grown = pd.concat([log, test], ignore_index=True) if after else test
            promoted += campaign.run(
                grown, after, method=self.method, replace="proven", **self.keys
            ).promoted
        return plan.people, promoted / TESTS_PER_PLAN


PLAIN = Case("10% against 12%", {"none": 0.1, "new": 0.12}, 0.02, before=0.1)
THREE = {"none": 0.02, "old": 0.1, "new": 0.13}
RULE = {"none": (0.02, 0.1), "old": (0.1, 0.02), "new": 0.13}
CASES = {
    "plain": PLAIN,
    "arms": Case("Three arms", {"none": 0.1, "old": 0.1, "new": 0.12}, 0.02),
    "incumbent": Case(
        "Control 2%, the incumbent 10%, the new arm 13%", THREE, 0.03, {"incumbent": {"arm": "old"}}
    ),
    "column": Case(
        "The incumbent is a rule that makes 10%, and the new arm 13%",
        RULE,
        0.03,
        {"incumbent": {"column": "today"}},
    ),
    "champion": Case(
        "The champion 10%, the new arm 13%, added to a log where it made 8%",
        THREE,
        0.03,
        before=0.08,
        earlier_run={"method": "best_arm"},
        earlier_rows=3_000,
    ),
    "targeted": Case(
        "The champion targets and makes 10%, and the new arm 13%",
        RULE,
        0.03,
        before=0.01,
        earlier_run=CHEAP,
        earlier_rows=6_000,
    ),
    "rejected": replace(
        PLAIN,
        text="10% against 12%, after a run that proved nothing",
        earlier_run={"method": "best_arm"},
        earlier_rows=2_000,
    ),
    "cap": replace(PLAIN, text="A tenth may be treated", gain=0.002, keys={"max_share": 0.1}),
    "lower": Case(
        "Lower is better: 10% against 8%", {"none": 0.1, "new": 0.08}, 0.02, {"outcome_value": -1}
    ),
    "continuous": Case(
        "A continuous outcome, and a cost",
        {"none": 0.0, "new": 0.3},
        0.1,
        {"costs": {"new": 0.2}},
        "continuous",
    ),
    "revenue": Case(
        "Revenue from 4% of people", {"none": 2.0, "new": 3.0}, 1.0, {}, "revenue", 2.0
    ),
}
CASES |= {
    f"{name}-auto": replace(CASES[name], text=f"{CASES[name].text}, with `auto`", method="auto")
    for name in ("plain", "incumbent")
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(CASES), metavar="CASE")
    parser.add_argument("--replicates", type=int, default=1_000)
    arguments = parser.parse_args()
    print("| Case | People | Promoted |\n|---|---|---|")
    for name in arguments.cases:
        people, rate = CASES[name].promotions(arguments.replicates)
        print(f"| {CASES[name].text} | {people:,.0f} | {rate:.1%} |", flush=True)


if __name__ == "__main__":
    main()
