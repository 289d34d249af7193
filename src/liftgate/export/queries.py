"""Expressions as text: inline, or as a query that works out each shared part once.

Such a query goes through stages, each of which adds columns for the later ones to read.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from numbers import Integral

from liftgate.export.dialects import Dialect
from liftgate.models.expressions import Expression, Value, search

# What a query calls the user's table.
PEOPLE = "people"
# Arithmetic that nests deeper becomes a column. SQLite's parser has room for few levels.
_DEEPEST_ARITHMETIC = 3
# DuckDB copies an array for each block of rows, unless it is the result of a subquery.
_MOST_COPIED_ENTRIES = 5000


@dataclass
class Writer:
    dialect: Dialect
    # The expressions that are columns.
    names: dict[Expression, str] = field(default_factory=dict)

    def text(self, value: Value, indent: str = "  ") -> str:
        if isinstance(value, Expression):
            return self.names.get(value) or self.definition(value, indent)
        if isinstance(value, Integral):
            return str(value)
        digits = repr(float(value))
        # With an exponent, a literal is a float and not a decimal.
        return self.dialect.literal.format(digits if "e" in digits else f"{digits}e0")

    def definition(self, expression: Expression, indent: str = "  ") -> str:
        if expression.kind == "table":
            code, *entries = (piece for piece in expression.pieces if not isinstance(piece, str))
            if self.dialect.entry is None:
                return self.text(search(code, range(len(entries) - 1), entries), indent)
            listed, template = ", ".join(map(self.text, entries)), self.dialect.entry
            if self.dialect.name == "duckdb" and len(entries) > _MOST_COPIED_ENTRIES:
                template = "(SELECT [{}])[{} + 1]"
            return template.format(listed, self.text(code))
        written = []
        for piece in expression.pieces:
            if not isinstance(piece, str):
                written.append(self.text(piece, indent + "  "))
            else:
                written.append(f"\n{indent}{piece[1:]}" if piece.startswith("\n") else piece)
        return "".join(written)


def whole_query(
    dialect: Dialect, table: str, results: Sequence[Value], selected: dict[str, Value]
) -> str:
    """The table's own columns, then those `selected`, which read nothing else than `results`."""
    stages = _stages(results)
    columns = [column for stage in stages for column in stage]
    writer = Writer(dialect, {column: f"liftgate_{n}" for n, column in enumerate(columns, 1)})
    own, start, source = f"{PEOPLE}.*", "", f"{table} AS {PEOPLE}"
    outputs = [result for result in dict.fromkeys(results) if isinstance(result, Expression)]
    names = ", ".join(writer.names[output] for output in outputs)
    if not stages:
        pass
    elif dialect.frame == "except":
        start, source = _chain(writer, stages, source), f"liftgate_stage_{len(stages)}"
        own = dialect.write(f"* EXCEPT ({', '.join(writer.names.values())})")
    elif dialect.frame == "json_table":
        # MariaDB has no lateral join, but a table function may read the tables before it.
        source += "".join(_json_table(writer, stage, n) for n, stage in enumerate(stages, 1))
    else:
        chain, last = _chain(writer, stages), f"FROM liftgate_stage_{len(stages)}"
        if dialect.frame == "lateral":
            source += f" CROSS JOIN LATERAL (\n{chain}SELECT {names} {last}\n) AS liftgate_row"
        else:
            # Nor has SQLite.
            row = f"{chain}SELECT JSON_ARRAY(JSON_ARRAY({names})) {last}"
            source += f", JSON_EACH((\n{row}\n)) AS liftgate_row"
            for place, output in enumerate(outputs):
                writer.names[output] = f"JSON_EXTRACT(liftgate_row.value, '$[{place}]')"
    added = (f"{writer.text(v, '    ')} AS {dialect.identifier(n)}" for n, v in selected.items())
    return f"{start}SELECT\n  {_listed([own, *added])}\nFROM {source}"


def _chain(writer: Writer, stages: list[list[Expression]], table: str | None = None) -> str:
    """Without a `table`, the first stage reads one row of an outer query."""
    queries, source = [], table
    for number, stage in enumerate(stages, start=1):
        added = [
            f"{writer.definition(column, '    ')} AS {writer.names[column]}" for column in stage
        ]
        select = f"{_listed(['*', *added])}\nFROM {source}" if source else _listed(added)
        source = f"liftgate_stage_{number}"
        queries.append(f"{source} AS (SELECT\n  {select}{writer.dialect.fence})")
    return "WITH " + ",\n".join(queries) + "\n"


def _json_table(writer: Writer, stage: list[Expression], number: int) -> str:
    values = _listed([writer.definition(column, "    ") for column in stage])
    columns = (f"{writer.names[column]} DOUBLE PATH '$[{n}]'" for n, column in enumerate(stage))
    return (
        f"\nCROSS JOIN JSON_TABLE(JSON_ARRAY(\n  {values}\n), '$' COLUMNS ({', '.join(columns)})) "
        f"AS liftgate_stage_{number}"
    )


def _listed(items: list[str]) -> str:
    return ",\n  ".join(items)


def _stages(results: Sequence[Value]) -> list[list[Expression]]:
    """The expressions that become columns, each in the first stage that has all it reads."""
    uses: Counter[Expression] = Counter()
    stages: list[list[Expression]] = []
    # For each expression: the last stage that it needs, and how deep its arithmetic nests.
    found: dict[Expression, tuple[int, int]] = {}

    def count(expression: Expression, times: int) -> None:
        is_new = expression not in uses
        uses[expression] += times
        # A condition is written out wherever it is used.
        if is_new or expression.kind == "condition":
            for operand in _operands(expression):
                count(operand, 2 if expression.kind == "table" else 1)

    def place(expression: Expression) -> tuple[int, int]:
        if expression not in found:
            needs = [(0, 0), *map(place, _operands(expression))]
            stage = max(stage for stage, _ in needs)
            depth = max(depth for _, depth in needs) + (expression.kind == "arithmetic")
            is_shared = uses[expression] > 1 and expression.kind not in ("condition", "literal")
            if is_shared or expression.kind == "input" or depth >= _DEEPEST_ARITHMETIC:
                if stage == len(stages):
                    stages.append([])
                stages[stage].append(expression)
                stage, depth = stage + 1, 0
            found[expression] = stage, depth
        return found[expression]

    roots = [result for result in results if isinstance(result, Expression)]
    for root in roots:
        count(root, 2)
    for root in roots:
        place(root)
    return stages


def _operands(expression: Expression) -> Iterator[Expression]:
    return (piece for piece in expression.pieces if isinstance(piece, Expression))
