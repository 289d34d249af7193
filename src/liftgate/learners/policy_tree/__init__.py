"""A small tree that maximises total net gain, and prints as rules."""

from liftgate.learners.policy_tree.fitting import fit_policy_tree

__all__ = ["fit_policy_tree"]
