"""How far inside a guardrail a policy stays, so that the gate's test of it can pass.

The gate asks that harm + 1.96 · error ≤ limit. The error's square is the sum of `variances` over
the shares of people who get each arm. So with the error held fixed, z · error is a charge of
z · variance / error on each person treated, and the guardrail is a linear limit like the others.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np

from liftgate.core.arrays import Floats
from liftgate.decision.offers import Offers
from liftgate.decision.problem import AllocationProblem
from liftgate.decision.solver import solve

# By guardrail, what is added to each arm's predicted harm.
Slack = Mapping[str, tuple[float, ...]]

# The gate's 1.96, and 0.84 to aim at passing four times in five. The latter counts 1.2 times,
# since the harm that training aims for is an estimate too. More passes oftener, but earns no more.
_STANDARD_ERRORS = 1.96 + 0.84 * 1.2
_MOST_ROUNDS = 12
_SETTLED = 0.03


def with_slack(offers: Offers, slack: Slack) -> Offers:
    return replace(offers, harms={n: harm + np.array(slack[n]) for n, harm in offers.harms.items()})


def targeted_slack(
    offers: Offers,
    problem_of: Callable[[Offers], AllocationProblem],
    variances: Mapping[str, Floats],
) -> Slack:
    """The slack at which the best allocation has the error that the slack assumes."""
    errors = {name: np.sqrt(variances[name].max()) for name in offers.harms}
    slack: Slack = {}
    for _ in range(_MOST_ROUNDS * bool(errors)):
        slack = {name: _charges(variances[name], error) for name, error in errors.items()}
        problem = problem_of(with_slack(offers, slack))
        given = np.einsum("r,ra->a", problem.count, solve(problem).shares(problem)) / problem.people
        found = {name: np.sqrt(given @ variances[name]) or errors[name] for name in errors}
        if all(abs(found[name] - error) <= _SETTLED * error for name, error in errors.items()):
            break
        errors = found
    return slack


def untargeted_slack(problem: AllocationProblem, variances: Mapping[str, Floats]) -> Slack:
    """For one arm given to a random share, whose harm and error both scale with that share."""
    eligible = np.einsum("r,ra->a", problem.count, problem.allowed) / problem.people
    return {name: _charges(each, np.sqrt(eligible * each)) for name, each in variances.items()}


def _charges(variances: Floats, error: Floats) -> tuple[float, ...]:
    ratio = np.divide(variances, error, out=np.zeros_like(variances), where=error > 0)
    return tuple((_STANDARD_ERRORS * ratio).tolist())
