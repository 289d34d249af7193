"""The SQL expressions in which predictors describe themselves. `liftgate.export` writes them out.

They use only what every dialect spells alike. A part that is the same for everybody is a plain
number or truth value, and is worked out here.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Literal, TypeAlias

import numpy as np

Value: TypeAlias = "Expression | float"
Condition: TypeAlias = "Expression | bool"

# Parsers limit how deep a statement may nest, so sums and searches are broad instead.
_TERMS_PER_SUM = 32
_BRANCHES_PER_SEARCH = 7
# PostgreSQL raises an error where other systems round to zero or infinity.
_LARGEST_EXPONENT = 100.0


@dataclass(frozen=True, eq=False)
class Expression:
    kind: Literal["input", "arithmetic", "case", "table", "condition", "literal"]
    # SQL text, numbers and other expressions, in order. A table has its code, then its entries.
    pieces: tuple["str | Value", ...]
    # If not 0, the value is a whole number below this one, and never NULL.
    codes: int = 0

    def at_most(self, threshold: float) -> "Expression":
        """For a feature or a code."""
        return condition(self, " <= ", math.floor(threshold) if self.codes else edge(threshold))

    def rank(self, edges: Sequence[float]) -> Value:
        """1 up to the first of the rising edges, 2 up to the second, and so on."""
        return search(self, edges, range(1, len(edges) + 2))


def edge(threshold: float) -> float:
    """The largest number whose 32-bit float, which is what models see, is at most `threshold`."""
    largest = float(np.finfo(np.float32).max)
    if abs(threshold) >= largest:
        return math.copysign(largest, threshold)
    below = np.float32(threshold)
    if float(below) > threshold:
        below = np.nextafter(below, np.float32(-np.inf))
    middle = (float(below) + float(np.nextafter(below, np.float32(np.inf)))) / 2
    return middle if np.float32(middle) == below else math.nextafter(middle, -math.inf)


def condition(*pieces: "str | Value") -> Expression:
    return Expression("condition", pieces)


def exceeds(one: Value, other: Value, or_equals: bool = False) -> Condition:
    if isinstance(one, Expression) or isinstance(other, Expression):
        return condition(one, " >= " if or_equals else " > ", other)
    return bool(one >= other if or_equals else one > other)


def is_missing(value: Value) -> Condition:
    return isinstance(value, Expression) and not value.codes and condition(value, " IS NULL")


def negation(test: Condition) -> Condition:
    return not test if isinstance(test, bool) else condition("NOT (", test, ")")


def all_of(*tests: Condition) -> Condition:
    return False not in tests and (_joined("condition", " AND ", _undecided(tests)) or True)


def any_of(*tests: Condition) -> Condition:
    return True in tests or _joined("condition", " OR ", _undecided(tests)) or False


def _undecided(tests: Iterable[Condition]) -> list[Expression]:
    return [test for test in tests if isinstance(test, Expression)]


def _joined(
    kind: Literal["arithmetic", "condition"], operator: str, parts: Sequence[Value]
) -> Expression | None:
    if len(parts) == 1 and isinstance(parts[0], Expression):
        return parts[0]
    pieces = [piece for part in parts for piece in (operator, part)][1:]
    return Expression(kind, ("(", *pieces, ")")) if parts else None


def total(terms: Iterable[Value]) -> Value:
    terms = list(terms)
    constant = sum(term for term in terms if not isinstance(term, Expression))
    parts: list[Value] = [term for term in terms if isinstance(term, Expression)]
    if len(parts) > _TERMS_PER_SUM:
        starts = range(0, len(parts), _TERMS_PER_SUM)
        return total(
            [*(total(parts[start : start + _TERMS_PER_SUM]) for start in starts), constant]
        )
    if parts and constant:
        parts.append(constant)
    return _joined("arithmetic", " + ", parts) or constant


def product(one: Value, other: Value) -> Value:
    if isinstance(other, Expression):
        one, other = other, one
    if not isinstance(one, Expression):
        assert not isinstance(other, Expression)
        return one * other
    if other in (0, 1):
        return one if other else 0.0
    return Expression("arithmetic", ("(", one, " * ", other, ")"))


def difference(one: Value, other: Value) -> Value:
    if isinstance(other, Expression):
        return Expression("arithmetic", ("(", one, " - ", other, ")"))
    return total([one, -other])


def quotient(one: Value, other: Value) -> Value:
    if isinstance(other, Expression):
        return Expression("arithmetic", ("(", one, " / ", other, ")"))
    return product(one, 1 / other)


def weighted_sum(values: Iterable[Value], weights: Iterable[float], offset: float = 0.0) -> Value:
    return total([*(product(v, w) for v, w in zip(values, weights, strict=True)), offset])


def at_least(value: Value, floor: float) -> Value:
    return case([(exceeds(floor, value), floor)], value)


def exponential(value: Value) -> Value:
    ends = [(exceeds(value, _LARGEST_EXPONENT), _LARGEST_EXPONENT)]
    ends += [(exceeds(-_LARGEST_EXPONENT, value), -_LARGEST_EXPONENT)]
    within = case(ends, value)
    if isinstance(within, Expression):
        return Expression("arithmetic", ("EXP(", within, ")"))
    return math.exp(within)


def logistic(log_odds: Value) -> Value:
    return quotient(1.0, total([1.0, exponential(difference(0.0, log_odds))]))


def case(branches: Iterable[tuple[Condition, Value]], otherwise: Value) -> Value:
    """The value of the first branch whose condition holds."""
    undecided = []
    for test, value in branches:
        if test is True:
            otherwise = value
            break
        if test is not False:
            undecided.append((test, value))
    if all(value == otherwise for _, value in undecided):
        return otherwise
    pieces = [piece for test, value in undecided for piece in ("\nWHEN ", test, " THEN ", value)]
    if isinstance(otherwise, Expression) and otherwise.kind == "case" and not otherwise.codes:
        return Expression("case", ("CASE", *pieces, *otherwise.pieces[1:]))
    return Expression("case", ("CASE", *pieces, "\nELSE ", otherwise, " END"))


def count_leaves(value: "str | Value") -> int:
    if isinstance(value, Expression) and value.kind == "case":
        return sum(count_leaves(piece) for piece in value.pieces if not isinstance(piece, str))
    return 1


def search(value: Value, edges: Sequence[float], results: Sequence[Value]) -> Value:
    """The first result up to the first of the rising edges, the second up to the next, etc."""
    changes = [place for place in range(len(edges)) if results[place] != results[place + 1]]
    edges = [edges[place] for place in changes]
    results = [*(results[place] for place in changes), results[-1]]
    if not edges:
        return results[0]
    step = math.ceil(len(results) / _BRANCHES_PER_SEARCH)
    *parts, last = (
        search(value, edges[start : start + step - 1], results[start : start + step])
        for start in range(0, len(results), step)
    )
    ends = edges[step - 1 :: step]
    return case(((exceeds(end, value, True), p) for end, p in zip(ends, parts, strict=True)), last)


def as_code(value: Value, codes: int) -> Value:
    """Mark a whole number that is below `codes`, and never NULL."""
    if isinstance(value, Expression) and not value.codes:
        return replace(value, codes=codes)
    return value


def count_codes(code: Value) -> int:
    return code.codes if isinstance(code, Expression) else int(code) + 1


def entry(table: Sequence[float], code: Value) -> Value:
    """`table[code]`."""
    if not isinstance(code, Expression):
        return table[int(code)]
    entries = table[: code.codes]
    return Expression("table", (code, *entries)) if len(set(entries)) > 1 else entries[0]


def interpolated(value: Value, inputs: Sequence[float], outputs: Sequence[float]) -> Value:
    """As `np.interp`."""
    widths = np.diff(inputs)
    slopes = np.divide(np.diff(outputs), widths, out=np.zeros(len(widths)), where=widths > 0)
    before = np.nextafter(inputs, -np.inf).tolist()
    line = as_code(search(value, before, range(len(inputs) + 1)), len(inputs) + 1)
    beyond_start = difference(value, entry([inputs[0], *inputs], line))
    rise = product(entry([0.0, *slopes.tolist(), 0.0], line), beyond_start)
    return total([entry([outputs[0], *outputs], line), rise])
