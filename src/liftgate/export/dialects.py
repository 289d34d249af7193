"""What differs between databases. sqlglot writes names, text and functions for each of them."""

import re
from dataclasses import dataclass
from typing import Literal

import sqlglot
from sqlglot import exp

from liftgate.core.errors import SettingsError, suggest

# The kinds of space that turn up in exported text, besides the plain one and line ends.
_WIDE_SPACES = "\u00a0\u2009\u202f\u3000"
_SPACES = exp.Literal.string(rf"[ \t\r\n{_WIDE_SPACES}]+")
_WITHOUT_REGEX = "TRIM(REPLACE(REPLACE({}, '\u00a0', ' '), '  ', ' '), %s)"


@dataclass(frozen=True)
class Dialect:
    """The text fields are templates in the dialect itself, for what sqlglot does not translate."""

    name: str
    # How a query gets rid of its intermediate columns: see `queries.py`.
    frame: Literal["except", "lateral", "json_each", "json_table"]
    # A date or a time as days since 1970.
    days: str
    # A number in [0, 1), drawn afresh for each row and each value of `{}`.
    draw: str = "RAND()"
    # An array's entry, counted from 0. Without arrays, a CASE searches for it.
    entry: str | None = "[{}][{}]"
    # Text with single spaces and none at its ends, given the pattern of spaces.
    tidy: str = "TRIM(REGEXP_REPLACE({}, {}, ' '))"
    # Text that equals only the very same text.
    exact: str = "{}"
    # Whatever a column holds, as a float.
    number: str | None = None
    # A float's digits, where a bare literal would be a decimal.
    literal: str = "{}"
    # Ends a subquery that the planner would otherwise copy to wherever its columns are used.
    fence: str = ""
    # Whether a plain name stays unquoted.
    bare_names: bool = False

    @property
    def _sqlglot(self) -> str:
        # Both PostgreSQL and DuckDB read the casts and functions that sqlglot writes for SQLite.
        return "sqlite" if self is PORTABLE else self.name

    def write(self, template: str, *arguments: str) -> str:
        """Translate standard SQL, in which each `?` stands for an argument in this dialect."""
        parts = (exp.Var(this=argument) for argument in arguments)
        return exp.replace_placeholders(sqlglot.parse_one(template), *parts).sql(self._sqlglot)

    def text(self, text: str) -> str:
        return exp.Literal.string(text).sql(self._sqlglot)

    def identifier(self, name: str) -> str:
        if self.bare_names and re.fullmatch("[a-z][a-z0-9_]*", name) and not _is_keyword(name):
            return name
        # SQLite takes a name in double quotes for text if there is no such column.
        quoting = "mysql" if self.name == "sqlite" else self._sqlglot
        return exp.to_identifier(name, quoted=True).sql(quoting)

    def table(self, name: str) -> str:
        """A table's name as the user would write it in this dialect, and nothing more."""
        try:
            table = sqlglot.parse_one(name, into=exp.Table, dialect=self.name)
        except sqlglot.errors.SqlglotError:
            table = None
        if not isinstance(table, exp.Table) or table.alias or not table.name:
            raise SettingsError(
                f"--from: {name!r} is not the name of a table. Write it as in a query, such as "
                "crm.customers, with quotes around a part that needs them."
            )
        return table.sql(self.name, comments=False)

    def as_number(self, column: str) -> str:
        if self.number is None:
            return self.write("CAST(? AS DOUBLE)", column)
        return self.number.format(column)

    def tidied(self, text: str) -> str:
        return self.tidy.format(text, _SPACES.sql(self._sqlglot))


def _is_keyword(name: str) -> bool:
    reserved = sqlglot.Dialect.get_or_raise("mysql").generator_class.RESERVED_KEYWORDS
    also = sqlglot.Dialect.get_or_raise("duckdb").generator_class.RESERVED_KEYWORDS
    return name in reserved | also or name.upper() in sqlglot.Tokenizer.KEYWORDS or name == "user"


# One expression that PostgreSQL, DuckDB and SQLite all read. It has no dates as numbers or draws.
PORTABLE = Dialect(
    "PostgreSQL, DuckDB and SQLite",
    "lateral",
    days="",
    draw="",
    tidy=_WITHOUT_REGEX % f"' \t{_WIDE_SPACES}'",
    number="CAST({} AS DOUBLE PRECISION)",
    bare_names=True,
)
_DIALECTS = (
    Dialect(
        "postgres",
        "lateral",
        days="DATE_PART('epoch', {}) / 86400",
        draw="RANDOM()",
        entry="(ARRAY[{}])[{} + 1]",
        tidy="TRIM(REGEXP_REPLACE({}, {}, ' ', 'g'))",
        literal="{}::FLOAT",
        fence=" OFFSET 0",
    ),
    Dialect(
        "duckdb",
        "except",
        days="EPOCH({}) / 86400",
        draw="RANDOM()",
        entry="[{}][{} + 1]",
        tidy="TRIM(REGEXP_REPLACE({}, {}, ' ', 'g'))",
    ),
    Dialect(
        "sqlite",
        "json_each",
        days="(JULIANDAY({}) - 2440587.5)",
        draw="(RANDOM() / 18446744073709551616.0 + 0.5)",
        entry=None,
        tidy=_WITHOUT_REGEX % f"CHAR(9, 10, 13) || ' {_WIDE_SPACES}'",
        # A column may hold text such as '' or 'NA', which a cast would read as 0.
        number="CASE WHEN {0} GLOB '*[0-9]*' THEN CAST({0} AS REAL) END",
        fence=" LIMIT -1 OFFSET 0",
    ),
    Dialect(
        "mysql",
        "json_table",
        days="TIMESTAMPDIFF(SECOND, '1970-01-01', {}) / 86400e0",
        entry=None,
        # The usual collations ignore letter case and accents.
        exact="CAST({} AS BINARY)",
    ),
    Dialect(
        "snowflake",
        "except",
        days="DATE_PART(EPOCH_SECOND, {})::FLOAT / 86400",
        draw="UNIFORM(0::FLOAT, 1::FLOAT, HASH(RANDOM(), {}))",
        entry="[{}][{}]::FLOAT",
        literal="{}::FLOAT",
        # It keeps most names in capitals, and finds them only when they are not quoted.
        bare_names=True,
    ),
    Dialect("bigquery", "except", days="UNIX_SECONDS(CAST({} AS TIMESTAMP)) / 86400"),
    Dialect(
        "spark",
        "except",
        days="UNIX_SECONDS(CAST({} AS TIMESTAMP)) / 86400",
        entry="ARRAY({})[{}]",
    ),
)
DIALECTS = {dialect.name: dialect for dialect in _DIALECTS}
_OTHER_NAMES = {"postgresql": "postgres", "mariadb": "mysql", "databricks": "spark"}


def dialect_named(name: str) -> Dialect:
    name = _OTHER_NAMES.get(name.lower(), name.lower())
    if name not in DIALECTS:
        raise SettingsError(f"--dialect: there is no dialect {name!r}. {suggest(name, DIALECTS)}")
    return DIALECTS[name]
