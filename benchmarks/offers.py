"""Regret with and without the offer catalogue, on random worlds with 6 to 40 structured offers.

`auto` was developed on seeds below 1000.
"""

import argparse
from itertools import product

import numpy as np
import pandas as pd
from sklearn.linear_model import LassoCV

import liftgate
from benchmarks import worlds
from benchmarks.tasks import regret
from liftgate.core.progress import track

PEOPLE = 5_000
RESPONSES = (
    lambda dose: dose,
    lambda dose: 1 - np.exp(-3 * dose),
    lambda dose: dose * (2.8 - 2 * dose),
    lambda dose: 1 / (1 + np.exp(4 - 8 * dose)),
)


def catalogue(random):
    """Channels by discounts, and sometimes by a time of day."""
    while True:
        attributes = {
            "channel": ["email", "push", "sms", "post"][: random.integers(2, 5)],
            "discount": sorted(
                random.choice(range(5, 45, 5), random.integers(2, 6), False).tolist()
            ),
            **({"time": ["morning", "evening"]} if random.random() < 0.5 else {}),
        }
        offers = [dict(zip(attributes, v, strict=True)) for v in product(*attributes.values())]
        if 6 <= len(offers) <= 40:
            return {"_".join(map(str, offer.values())): offer for offer in offers}


def draw(seed):
    """The log, new people, their true means and the catalogue. Offers' effects differ by 2 to 5
    standard errors of one arm's mean, and up to a fifth of that variance follows no
    attribute. In every third world, effects are linear in the features."""
    random = np.random.default_rng([seed, 22])
    offers, source = catalogue(random), worlds.draw(seed, (10_000, 50_000), lambda _: PEOPLE)
    frame = pd.concat([source.log[source.features], source.people], ignore_index=True)
    numbers = [name for name in frame if name.startswith("x")]
    categories = {name: len(frame[name].cat.categories) for name in frame if name not in numbers}

    def shape(mean=0.0):
        if seed % 3:
            values = worlds._shape(random, numbers, categories)(frame)
        else:
            values = frame[numbers].to_numpy() @ random.standard_t(3, len(numbers))
        return random.normal(mean, 0.5) + random.uniform(0.3, 1) * worlds._standardised(values)

    response, sensitivity, cost = RESPONSES[seed % 4], shape(1.0), random.uniform(0, 1.5)
    levels = {value for offer in offers.values() for value in offer.values() if type(value) is str}
    by_level = {level: 0.4 * shape() for level in sorted(levels)}
    reach = {level: random.uniform(0.7, 1.3) for level in sorted(levels)}

    def effect(channel, discount, time=None):
        dose = discount / max(offer["discount"] for offer in offers.values())
        paid = 2 * reach[channel] * sensitivity * response(dose) - 2 * cost * dose
        return paid + by_level[channel] + 0.5 * by_level.get(time, 0)

    effects = np.column_stack([effect(**offer) for offer in offers.values()])
    effects /= np.sqrt(effects.var(axis=1).mean())
    effects += random.uniform(0, 0.5) * np.column_stack([shape() for _ in offers])
    rows, arms, kind = len(source.log), ["none", *offers], ("binary", "continuous")[seed % 2]
    base = 0.5 * shape() if kind == "continuous" else 1 / (1 + np.exp(1.2 - 0.5 * shape()))
    error = (1.0 if kind == "continuous" else 0.42) * np.sqrt(len(arms) / rows)
    means = base[:, None] + random.uniform(2, 5) * error * np.pad(effects, ((0, 0), (1, 0)))
    means = means if kind == "continuous" else means.clip(0.001, 0.999)
    arm = random.integers(len(arms), size=rows)
    outcome = worlds.outcomes(kind, means[np.arange(rows), arm], random)
    return (
        frame[:rows].assign(arm=np.array(arms)[arm], y=outcome),
        frame[rows:],
        means[rows:],
        offers,
    )


def by_auto(log, people, arms, offers):
    roles = {"treatment": "arm", "control": "none", "outcome": "y", "features": list(people)}
    policy = liftgate.fit(liftgate.Experiment.from_frame(log, **roles, offers=offers))
    return policy.score(people).assign(none=0.0)[arms].to_numpy()


def by_lasso(log, people, arms, offers):
    """On the features, and on each times each attribute: a level, the dose and its square."""
    table = pd.get_dummies(pd.DataFrame(offers.values()), dtype=float)
    table = table.assign(squared=(table["discount"] - table["discount"].mean()) ** 2, offered=1.0)
    table = np.pad(table.to_numpy(), ((1, 0), (0, 0)))
    attributes = np.column_stack([np.ones(len(arms)), (table - table.mean(0)) / table.std(0)])
    both = pd.get_dummies(pd.concat([log[list(people)], people]), dtype=float)
    features = ((both - both.mean()) / both.std()).assign(one=1.0).to_numpy()
    given = attributes[pd.Index(arms).get_indexer(log["arm"])]
    design = (features[: len(log), :, None] * given[:, None]).reshape(len(log), -1)
    slopes = LassoCV(alphas=20, cv=3).fit(design, log["y"]).coef_.reshape(features.shape[1], -1)
    return features[len(log) :] @ slopes @ attributes.T


def regrets(seed):
    log, people, means, offers = draw(seed)
    arms, order = ["none", *offers], np.random.default_rng(seed).permutation(list(offers))
    effects = {
        "catalogue": by_auto(log, people, arms, offers),
        "no catalogue": by_auto(log, people, arms, {}),
        "shuffled": by_auto(log, people, arms, dict(zip(order, offers.values(), strict=True))),
        "lasso": by_lasso(log, people, arms, offers),
    }
    found = {name: regret(predicted, means) for name, predicted in effects.items()}
    return {"offers": len(offers), "rows": len(log), **found}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--first-seed", type=int, default=1_000)
    options = parser.parse_args()
    seeds = range(options.first_seed, options.first_seed + options.seeds)
    table = pd.DataFrame([regrets(seed) for seed in track(seeds, "Worlds")], seeds)
    print(table.round(3).to_string(), "\n")
    plain = table["no catalogue"]
    for name, own in table.drop(columns=["offers", "rows"]).items():
        ratio = own.mean() / plain.mean()
        error = (own - ratio * plain).sem() / plain.mean()
        print(f"{name}: {own.mean():.3f}, or {ratio:.2f} ± {error:.2f} of that with no catalogue")


if __name__ == "__main__":
    main()
