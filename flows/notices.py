"""Alerts, failures and promotions, as Prefect events and to wherever the user has asked."""

from typing import Any

from prefect.context import FlowRunContext
from prefect.events import emit_event
from prefect.settings import get_current_settings

from liftgate.project.folder import Project
from liftgate.project.outbox import Outbox


def notify(project: Project, what: str, message: str, **details: Any) -> None:
    """`message` must hold nobody's values: of an error, give `public_message`."""
    event, name = f"liftgate.{what}", project.root.name
    notice = {"event": event, "project": name, "message": message, **details}
    outbox = Outbox(project)
    outbox.add(notice)
    # Outside a flow and with no server, an event would start a server just to be forgotten.
    if FlowRunContext.get() or get_current_settings().api.url:
        emit_event(event, {"prefect.resource.id": f"liftgate.project.{name}"}, payload=notice)
    outbox.deliver()


def deliver(project: Project) -> None:
    """The notices that an earlier run could not."""
    Outbox(project).deliver()
