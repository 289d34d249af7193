"""The Great Expectations suite. It sees summaries only, so its cost does not grow with the rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import pandas as pd
from great_expectations import ExpectationSuite
from great_expectations.data_context.data_context.context_factory import project_manager
from great_expectations.data_context.data_context.ephemeral_data_context import EphemeralDataContext
from great_expectations.data_context.types.base import (
    DataContextConfig,
    InMemoryStoreBackendDefaults,
    ProgressBarsConfig,
)
from great_expectations.exceptions.exceptions import DataContextRequiredError
from great_expectations.execution_engine.pandas_execution_engine import PandasExecutionEngine
from great_expectations.expectations.core.expect_column_values_to_be_between import (
    ExpectColumnValuesToBeBetween,
)
from great_expectations.expectations.expectation import ColumnAggregateExpectation, Expectation
from great_expectations.expectations.metrics.column_aggregate_metric_provider import (
    ColumnAggregateMetricProvider,
    column_aggregate_value,
)

from liftgate.validation.rule import SIGNIFICANCE, Bounded, Family


class CorrectedPValues(ColumnAggregateMetricProvider):
    """Bonferroni's correction, which holds however the tests depend on each other."""

    metric_name = "column.corrected_p_values"

    @column_aggregate_value(engine=PandasExecutionEngine)
    def _pandas(cls, column: "pd.Series[float]", **_: Any) -> "pd.Series[float]":  # noqa: N805
        return (column.dropna() * column.count()).clip(upper=1.0)


class ExpectNoTestToReject(ColumnAggregateExpectation):
    """The column holds one family's p-values, and none is significant after correction."""

    significance: float = SIGNIFICANCE
    metric_dependencies: ClassVar[tuple[str, ...]] = (CorrectedPValues.metric_name,)
    success_keys: ClassVar[tuple[str, ...]] = ("significance",)

    def _validate(
        self,
        metrics: dict[str, Any],
        runtime_configuration: dict[str, Any] | None = None,
        execution_engine: Any = None,
    ) -> dict[str, Any]:
        corrected = metrics[CorrectedPValues.metric_name]
        rejected = corrected[corrected < self.significance].sort_values(kind="stable")
        return {
            "success": rejected.empty,
            "result": {
                "observed_value": float(corrected.min()),
                "unexpected_index_list": rejected.index.tolist(),
            },
        }


class ExpectArmSizesToMatchDesign(ExpectNoTestToReject):
    """Each arm holds the share of people that the design gave it."""


class ExpectFeaturesToBeBalanced(ExpectNoTestToReject):
    """No feature, and no feature's missingness, predicts the arm."""


class ExpectAttritionToBeEqual(ExpectNoTestToReject):
    """Outcomes are missing equally often in every arm."""


class ExpectEveryArmToBePossible(ExpectNoTestToReject):
    """No group of people was shut out of an arm."""


_HYPOTHESES = {
    "sample_ratio": ExpectArmSizesToMatchDesign,
    "balance": ExpectFeaturesToBeBalanced,
    "attrition": ExpectAttritionToBeEqual,
    "overlap": ExpectEveryArmToBePossible,
}


@dataclass(frozen=True)
class Outcome:
    success: bool
    # Positions of the figures at fault.
    unexpected: list[int]
    p_value: float | None


def run_suite(measures: Sequence[Bounded | Family]) -> list[Outcome]:
    """Validate a table that has one column per measure. None of them may be empty."""
    # Columns are numbered, so that no text of the user's reaches Great Expectations.
    columns = {f"measure_{number}": measure for number, measure in enumerate(measures)}
    table = pd.DataFrame(
        {
            column: pd.Series([figure.value for figure in measure.figures], dtype="float64")
            for column, measure in columns.items()
        }
    )
    results = _validate(table, [_expectation(*entry) for entry in columns.items()])
    outcomes = {}
    for result in results:
        if not result.result:
            raise RuntimeError(f"Great Expectations failed: {result.exception_info}")
        outcomes[result.expectation_config.kwargs["column"]] = Outcome(
            bool(result.success),
            result.result["unexpected_index_list"],
            result.result.get("observed_value"),
        )
    return [outcomes[column] for column in columns]


def _expectation(column: str, measure: Bounded | Family) -> Expectation:
    if isinstance(measure, Family):
        return _HYPOTHESES[measure.hypothesis](column=column)
    return ExpectColumnValuesToBeBetween(
        column=column, min_value=measure.least, max_value=measure.most
    )


def _validate(table: pd.DataFrame, expectations: list[Expectation]) -> list[Any]:
    context = EphemeralDataContext(
        DataContextConfig(
            store_backend_defaults=InMemoryStoreBackendDefaults(init_temp_docs_sites=False),
            progress_bars=ProgressBarsConfig(globally=False),
            analytics_enabled=False,
        )
    )
    # The library has one current context per process, and the caller may be using their own.
    try:
        callers = project_manager.get_current_project()
    except DataContextRequiredError:
        callers = None
    project_manager.set_project(context)
    try:
        asset = context.data_sources.add_pandas("liftgate").add_dataframe_asset("summary")
        batch = asset.add_batch_definition_whole_dataframe("all").get_batch({"dataframe": table})
        suite = ExpectationSuite("experiment", expectations)
        return list(batch.validate(suite, result_format="COMPLETE").results)
    finally:
        project_manager.set_project(callers)
