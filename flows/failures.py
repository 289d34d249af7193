"""Errors on their way to Prefect, which stores their text and their causes."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from prefect import State, task
from prefect.cache_policies import NO_CACHE

from liftgate.core.errors import (
    ShownError,
    ShownTransientError,
    is_transient,
    public_message,
    terminal_message,
)


@contextmanager
def kept_private() -> Iterator[None]:
    """For the body of every flow and task: print an error, and pass on only its public text."""
    try:
        yield
    except ShownError:
        raise
    except Exception as error:
        print(terminal_message(error), file=sys.stderr)
        shown = ShownTransientError if is_transient(error) else ShownError
        raise shown(public_message(error)) from None


def _should_retry(task: Any, run: Any, state: State[Any]) -> bool:
    return is_transient(state.data)


retried_task = task(
    cache_policy=NO_CACHE, retries=2, retry_delay_seconds=[2, 10], retry_condition_fn=_should_retry
)
