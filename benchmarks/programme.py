"""The ten weeks of docs/programme.md, against an oracle under the same rules.

python -m benchmarks.programme [--folder DIR]

It runs the page's own commands, and keeps the project in the folder so that it is not run again.
The oracle knows the true effects. It is given each week's list with the same people allowed, and
it also plays the ten weeks on its own, with the cooldowns of its own contacts.
"""

import argparse
import re
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import yaml
from scipy import sparse
from scipy.optimize import linprog

from liftgate.simulate import SCENARIOS, simulate

PAGE = Path(__file__).parents[1] / "docs" / "programme.md"
ARMS = list(SCENARIOS["programme"].arms)
COOLDOWN_WEEKS = 4


def best_arms(gains, costs, allowed, budget):
    """Each person's arm by SciPy's linear programme. At most one person is split, and dropped."""
    person, arm = np.nonzero(allowed & (gains > 0))
    one_arm = sparse.csr_array((np.ones(len(arm)), (person, np.arange(len(arm)))))
    uses, bounds = sparse.vstack([one_arm, [costs[arm]]]), [*np.ones(one_arm.shape[0]), budget]
    chosen = linprog(-gains[person, arm], uses, bounds, method="highs-ipm").x > 0.999
    arms = np.zeros(len(gains), dtype=int)
    arms[person[chosen]] = arm[chosen]
    return arms


def compare(lists, terms):
    truth = simulate("programme", len(lists[0]), truth=True)[[f"mean_{arm}" for arm in ARMS]]
    costs = np.array([terms["costs"].get(arm, 0) for arm in ARMS])
    gains = terms["outcome_value"] * (truth.to_numpy() - truth.to_numpy()[:, :1]) - costs
    people, rows = np.arange(len(truth)), []
    last, oracles_last = np.full((2, len(truth)), -np.inf)
    for week, sent in enumerate(lists, 1):
        is_open = np.array([sent.get(f"propensity_{arm}", np.zeros(1)).max() > 0 for arm in ARMS])
        allowed = (sent.contactable & ~sent.global_holdout).to_numpy()[:, None] & is_open
        free, oracles_free = (week - t[:, None] >= COOLDOWN_WEEKS for t in (last, oracles_last))
        given = pd.Index(ARMS).get_indexer(sent.assigned_arm)
        assert (allowed & free)[people, given][given > 0].all()
        assert costs[given].sum() <= terms["total_budget"]
        best = best_arms(gains, costs, allowed & free, terms["total_budget"])
        own = best_arms(gains, costs, allowed & oracles_free, terms["total_budget"])
        last[given > 0], oracles_last[own > 0] = week, week
        rows.append(
            {
                "week": week,
                "contacted": (given > 0).sum(),
                "push_20": (sent.assigned_arm == "push_20").sum(),
                "email_20": (sent.assigned_arm == "email_20").sum(),
                "earned": gains[people, given].sum(),
                "oracle, same list": gains[people, best].sum(),
                "oracle, on its own": gains[people, own].sum(),
            }
        )
    table = pd.DataFrame(rows).set_index("week")
    table.loc["all"] = table.sum()
    for name in ("same list", "on its own"):
        table[f"%, {name}"] = 100 * table.earned / table[f"oracle, {name}"]
    return table.round().astype(int)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", type=Path, help="where the project is kept")
    with TemporaryDirectory() as scratch:
        folder = parser.parse_args().folder or Path(scratch)
        if not (folder / "log").exists():
            folder.mkdir(exist_ok=True)
            commands = re.findall(r"^```(?:bash|console)\n(.*?)^```", PAGE.read_text(), re.M | re.S)
            subprocess.run(["bash", "-e", "-c", "\n".join(commands)], cwd=folder, check=True)
        lists = [pd.read_parquet(folder / "log" / f"week{week}.parquet") for week in range(1, 11)]
        terms = yaml.safe_load((folder / "retention" / "params.yaml").read_text())["policy"]
    print(compare(lists, terms).to_string())


if __name__ == "__main__":
    main()
