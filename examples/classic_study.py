"""Which of two e-mails should a customer get? The classic study of Kevin Hillstrom's experiment.

    python examples/classic_study.py hillstrom.csv

Three logistic models rank customers by how much more often they visit after the men's mail than
after the women's. One split says little about which ranks best, so the study is repeated.
"""

import argparse
from pathlib import Path

import pandas as pd

import liftgate
from liftgate.core.progress import track

MENS, WOMENS = "Mens E-Mail", "Womens E-Mail"
FEATURES = ["recency", "history", "mens", "womens", "zip_code", "newbie", "channel"]
METHODS = ["two_model_ratio", "two_model", "class_transform"]


def read_mails(path: Path) -> pd.DataFrame:
    frame = pd.read_csv(path)
    return frame[frame["segment"].isin([MENS, WOMENS])]


def study(mails: pd.DataFrame, splits: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    """For each random split, every method's holdout AUUC and the class transform's coefficients."""
    areas, coefficients = [], []
    for seed in track(range(splits), "Splits", splits):
        train, holdout = liftgate.Experiment.from_frame(
            mails,
            treatment="segment",
            control=WOMENS,
            outcome="visit",
            features=FEATURES,
            holdout=0.5,
            seed=seed,
        ).split()
        policies = {
            method: liftgate.fit(train, method=method, base="linear", params={"C": 0.1})
            for method in METHODS
        }
        areas.append(
            {
                method: liftgate.evaluate(policy, holdout).auuc[MENS].value
                for method, policy in policies.items()
            }
        )
        coefficients.append(policies["class_transform"].details["coefficients"][MENS])
    return pd.DataFrame(areas), pd.DataFrame(coefficients)


def show(title: str, by_split: pd.DataFrame) -> None:
    summary = by_split.agg(["mean", "std", "min", "max"]).T.sort_values("mean", ascending=False)
    print(f"\n{title}, over {len(by_split)} splits\n{summary.to_string(float_format='%.4f')}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("path", type=Path, help="the Hillstrom CSV file")
    parser.add_argument("--splits", type=int, default=60)
    options = parser.parse_args()
    mails = read_mails(options.path)
    print(f"{len(mails):,} customers, P(Mens) = {(mails['segment'] == MENS).mean():.7f}")
    areas, coefficients = study(mails, options.splits)
    show("Holdout AUUC, in visits per customer", areas)
    show("Class-transform coefficients, in log odds per raw unit", coefficients)


if __name__ == "__main__":
    main()
