"""The same models and rows, under other prices and limits."""

from dataclasses import replace

from liftgate.core.errors import SettingsError
from liftgate.decision import Economics, PolicySettings
from liftgate.evaluation.evidence import Evidence
from liftgate.evaluation.steps import Blocks, Steps, block_of


def evidence_under(evidence: Evidence, settings: PolicySettings) -> Evidence:
    """Each step's policy finds its shadow prices again, on the rows that it was trained on."""
    trained, steps = evidence.trained, evidence.all_steps
    if new := set(settings.guardrails) - set(trained.side_models.guardrails):
        raise SettingsError(
            f"A guardrail on {min(new)!r} needs a model of that outcome, and none was trained. "
            "Call learn with the guardrail; what_if can then change its limit."
        )
    experiment = evidence.experiment.carrying(settings.extra_columns)
    has_same_cells = experiment is evidence.experiment
    blocks = evidence.blocks if has_same_cells else Blocks(experiment)
    economics = Economics.for_experiment(settings, blocks.sample)
    judge = steps.of_block.take(block_of(blocks.sample))
    repriced = []
    for place, step in enumerate(steps.policies.steps):
        # Arms that its rows could not compare with control stay closed.
        terms = replace(economics, closed=step.policy.economics.closed)
        policy = step.policy.priced_on(blocks.sample.filter(judge < place), terms)
        is_targeted = step.policy.personalised
        repriced.append(replace(step, policy=policy if is_targeted else policy.single_arm()))
    steps = Steps(replace(steps.policies, steps=tuple(repriced)), steps.of_block)
    # Which row is left out as the heaviest depends on the direction.
    is_alike = has_same_cells and economics.direction == trained.economics.direction
    return Evidence(blocks, steps, evidence.partition if is_alike else None)
