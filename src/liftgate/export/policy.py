"""A whole policy as one query, or a policy of rules as one expression."""

import textwrap
from collections.abc import Sequence
from dataclasses import replace

from liftgate.core.errors import SettingsError
from liftgate.decision import PricedModel
from liftgate.decision.policy import Policy
from liftgate.export.columns import ColumnReader
from liftgate.export.decisions import SqlDecision
from liftgate.export.dialects import PORTABLE, Dialect, dialect_named
from liftgate.export.duckdb import tabulated_scores
from liftgate.export.queries import PEOPLE, Writer, whole_query
from liftgate.models import Branch, Columns, Constant, Predictor, Scores
from liftgate.models import expressions as sql
from liftgate.models.expressions import Expression, Value
from liftgate.schema.labels import label_key
from liftgate.schema.settings import ASSIGNED_ARM

_NULL = Expression("literal", ("NULL",))


def to_sql(
    policy: Policy, dialect: str | None = None, table: str | None = None, notes: Sequence[str] = ()
) -> str:
    """Write a policy as SQL that decides each row alone, at the stored shadow prices.

    Args:
        policy: A policy from a built-in method and base.
        dialect: `postgres`, `duckdb`, `sqlite`, `mysql`, `snowflake`, `bigquery` or `spark`. By
            default a query is for PostgreSQL, and an expression also suits DuckDB and SQLite.
        table: The table of people, named as in a query. With it, the result is a query of that
            table's columns, `assigned_arm` and the scores. Without it, the result is one `CASE`
            expression for the arm, which only a policy of rules can be.
        notes: Further sentences for the comment at the top, which says what the SQL does not do.
    """
    if not isinstance(policy, Policy):
        raise SettingsError("to_sql takes a Policy, such as `result.champion` or what `fit` gives.")
    model = policy.priced_model
    if table is None:
        chosen = dialect_named(dialect) if dialect else PORTABLE
        text = _expression(model, chosen)
    else:
        chosen = dialect_named(dialect or "postgres")
        text = _query(model, chosen, chosen.table(table))
    sentences = [f"A liftgate policy, in SQL for {chosen.name}.", *notes, *limitations(model)]
    lines = (line for sentence in sentences for line in textwrap.wrap(sentence, 96))
    return "/*\n" + "".join(f"  {line}\n" for line in lines) + "*/\n" + text


def limitations(policy: PricedModel) -> list[str]:
    """What `score` does and the SQL does not. No name of the user's may stand in a comment."""
    economics = policy.economics
    found = [
        "SQL does not explore, and liftgate keeps no record of whom it assigns. It decides each "
        "row alone, even where several rows share an id or a cluster."
    ]
    if economics.is_limited:
        found.append(
            "SQL cannot count a capacity, a budget or a share. It charges the stored shadow "
            "prices, which meet the limits on average, so check each list against them."
        )
    if len(policy.shadow_prices.rules) > 1:
        found.append(
            "People who are tied at those prices are split by a random draw, which differs from "
            "run to run. Store the result."
        )
    if economics.settings.global_holdout:
        found.append("SQL does not apply policy.global_holdout. Leave those people out yourself.")
    if economics.settings.cooldown:
        found.append("SQL does not apply policy.cooldown. Leave those people out yourself.")
    return found


def _query(policy: PricedModel, dialect: Dialect, table: str) -> str:
    reader = ColumnReader(dialect, policy.schema.spelling, f"{PEOPLE}.")
    features = [reader.feature(feature) for feature in policy.schema.features]
    table_of_scores = dialect.name == "duckdb" and tabulated_scores(policy, features)
    scores = table_of_scores or policy.model.describe(features)
    picks = SqlDecision(policy, reader, features, scores).picks(range(len(policy.arms)))
    names = _arm_names(policy, dialect)
    named = [sql.search(pick, range(len(names) - 1), names) for pick in picks]
    selected = {ASSIGNED_ARM: _drawn(policy, dialect, named)}
    selected.update(zip(policy.score_columns, scores[1:], strict=True))
    return whole_query(dialect, table, [*picks, *scores], selected)


def _expression(policy: PricedModel, dialect: Dialect) -> str:
    reader, writer = ColumnReader(dialect, policy.schema.spelling), Writer(dialect)
    features = [reader.feature(feature) for feature in policy.schema.features]
    names = _arm_names(policy, dialect)
    too_large = SettingsError(
        "This policy is more than a set of rules, so it needs a whole query. Name the table of "
        "people and the database, as in --from customers --dialect postgres."
    )

    def decided(scores: Sequence[Value]) -> Value:
        picks = SqlDecision(policy, reader, features, scores).picks(names)
        is_tied = len(set(map(writer.text, picks))) > 1
        return _drawn(policy, dialect, picks) if is_tied else picks[0]

    def rules(node: Predictor, model: Scores, columns: Columns) -> Value:
        if isinstance(node, Branch):
            yes, no = (rules(side, model, columns) for side in (node.yes, node.no))
            return node.question.choose(features, yes, no)
        if not isinstance(node, Constant):
            raise too_large
        return decided(replace(model, part=replace(columns, parts=(node,))).describe(features))

    if policy.side_models and policy.personalised:
        raise too_large
    match policy.model:
        case Scores(Columns((Branch() as tree,)) as columns) as model if policy.personalised:
            arm = rules(tree, model, columns)
        case _:
            scores = (
                policy.model.describe(features) if policy.personalised else policy.average_effects
            )
            if any(isinstance(score, Expression) for score in scores):
                raise too_large
            arm = decided(scores)
    text = writer.text(arm)
    if dialect is PORTABLE:
        quoted = [name for name in policy.columns if _may_pass_for_text(policy, name, text)]
        text = writer.text(sql.case([(reader.fails_if_absent(n), _NULL) for n in quoted], arm))
    return text if text.startswith("CASE") else f"CASE WHEN 1 = 1 THEN {text} END"


def _may_pass_for_text(policy: PricedModel, column: str, text: str) -> bool:
    """Whether the text names the column in quotes, and no level could be taken for that name."""
    written = PORTABLE.identifier(column)
    levels = (level for f in policy.schema.features if f.name == column for level in f.levels)
    return written != column and written in text and label_key(column) not in map(label_key, levels)


def _arm_names(policy: PricedModel, dialect: Dialect) -> list[Value]:
    return [Expression("literal", (dialect.text(arm),)) for arm in policy.arms]


def _drawn(policy: PricedModel, dialect: Dialect, picks: Sequence[Value]) -> Value:
    """One rule's pick, with the rules' weights as its chances."""
    if len(picks) > 1 and dialect is PORTABLE:
        raise SettingsError(
            "A limit gives an arm to only some of the people who meet one rule, and each database "
            "draws them in its own way. Name yours with --dialect."
        )
    weights, branches = [rule.weight for rule in policy.shadow_prices.rules], []
    for place, pick in enumerate(picks[:-1]):
        chance = weights[place] / sum(weights[place:])
        branches.append((sql.condition(dialect.draw.format(place), " < ", chance), pick))
    return sql.case(branches, picks[-1])
