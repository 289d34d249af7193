"""Running Great Expectations, and liftgate's own suite.

That suite sees a table of the checks' figures, so its cost does not grow with the rows. It uses
only expectations that the library ships, so anybody can load it.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from threading import RLock
from typing import Any

import great_expectations as gx
import pandas as pd
from great_expectations.core import ExpectationValidationResult
from great_expectations.data_context import EphemeralDataContext, project_manager
from great_expectations.data_context.types.base import (
    DataContextConfig,
    InMemoryStoreBackendDefaults,
    ProgressBarsConfig,
)
from great_expectations.exceptions import DataContextRequiredError
from great_expectations.expectations import (
    Expectation,
    ExpectColumnMaxToBeBetween,
    ExpectColumnMinToBeBetween,
)

from liftgate.core.storage import Json
from liftgate.validation.criteria import Criterion

_ONE_SESSION_AT_A_TIME = RLock()


@cache
def _context() -> EphemeralDataContext:
    """It writes nothing and calls nobody."""
    return EphemeralDataContext(
        DataContextConfig(
            store_backend_defaults=InMemoryStoreBackendDefaults(init_temp_docs_sites=False),
            progress_bars=ProgressBarsConfig(globally=False),
            analytics_enabled=False,
        )
    )


@contextmanager
def session() -> Iterator[None]:
    """The library has one current context per process, and the caller may be using their own."""
    with _ONE_SESSION_AT_A_TIME:
        try:
            callers = project_manager.get_current_project()
        except DataContextRequiredError:
            callers = None
        project_manager.set_project(_context())
        try:
            yield
        finally:
            project_manager.set_project(callers)


@cache
def _whole_frame() -> Any:
    asset = _context().data_sources.add_pandas("liftgate").add_dataframe_asset("frame")
    return asset.add_batch_definition_whole_dataframe("whole")


def run(
    frame: pd.DataFrame, expectations: Sequence[Expectation]
) -> list[ExpectationValidationResult]:
    """Within a `session`, the result of each expectation, in order."""
    # Results come in another order, and without a count of 0 they quote rows.
    marked = [each.copy(update={"meta": {"place": n}}) for n, each in enumerate(expectations)]
    batch = _whole_frame().get_batch({"dataframe": frame})
    found = batch.validate(
        gx.ExpectationSuite("batch", marked),
        result_format={"result_format": "BASIC", "partial_unexpected_count": 0},
    )
    return sorted(found.results, key=lambda result: result.expectation_config.meta["place"])


def judge(criteria: Mapping[str, Criterion], level: float) -> tuple[set[str], Json, Json]:
    """The checks that fail; and the suite and its result, in the library's JSON form."""
    table, names = {}, []
    expectations: list[Expectation] = []
    for name, criterion in criteria.items():
        if criterion.faults:
            table[name] = pd.Series([float(fault.value) for fault in criterion.faults])
            expectations.append(ExpectColumnMaxToBeBetween(column=name, max_value=0))
            names.append(name)
        if criterion.tests:
            column = f"{name}_p_values"
            table[column] = pd.Series([float(test.value) for test in criterion.tests])
            expectations.append(ExpectColumnMinToBeBetween(column=column, min_value=level))
            names.append(name)
    with session():
        results = run(pd.DataFrame(table), expectations)
        suite = gx.ExpectationSuite("liftgate", expectations).to_json_dict()
    for each in results:
        if not each.result:
            raise RuntimeError(f"Great Expectations failed: {each.exception_info}")
    failed = {name for name, each in zip(names, results, strict=True) if not each.success}
    found = [
        {
            "success": bool(each.success),
            "result": {"observed_value": float(each.result["observed_value"])},
        }
        for each in results
    ]
    return failed, suite, suite_result(suite, found)


def suite_result(suite: Json, results: Sequence[Json]) -> Json:
    """The library's JSON form, without the times and ids that would change it at every run."""
    met = sum(result["success"] for result in results)
    no_error = {"raised_exception": False, "exception_traceback": None, "exception_message": None}
    return {
        "success": met == len(results),
        "results": [
            {"expectation_config": expectation, "meta": {}, "exception_info": no_error} | result
            for expectation, result in zip(suite["expectations"], results, strict=True)
        ],
        "suite_name": suite["name"],
        "suite_parameters": {},
        "statistics": {
            "evaluated_expectations": len(results),
            "successful_expectations": met,
            "unsuccessful_expectations": len(results) - met,
            "success_percent": 100 * met / len(results),
        },
        "meta": {"great_expectations_version": gx.__version__},
    }
