"""Where notices go: a JSON webhook, and whatever Apprise reaches. Their addresses are secrets."""

import html
import os
import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

Notice = dict[str, Any]

_SECONDS_PER_TRY = 10


@dataclass(frozen=True)
class Refusal:
    status: str
    # The least wait before another try; None if one cannot help until something is mended.
    retry_after: float | None = 0.0


Channel = Callable[[Notice], Refusal | None]


def channels() -> dict[str, Channel]:
    """By a name that stays when a mistyped address is corrected, such as `webhook` or `slack-1`."""
    found: dict[str, Channel] = {}
    if address := os.environ.get("LIFTGATE_WEBHOOK_URL", "").strip():
        found["webhook"] = partial(_post, address)
    counts: Counter[str] = Counter()
    for address in os.environ.get("LIFTGATE_NOTICE_URLS", "").split():
        scheme, separator, _ = address.partition("://")
        kind = scheme if separator and scheme.isalnum() else "address"
        counts[kind] += 1
        found[f"{kind}-{counts[kind]}"] = partial(_apprise, address)
    return found


def _title(notice: Notice) -> str:
    return f"{notice['project']}: {notice['event'].removeprefix('liftgate.')}"


def _post(address: str, notice: Notice) -> Refusal | None:
    import httpx

    # Chat services show `text`, and read <…> in it as a link or a mention.
    body = notice | {"text": html.escape(f"{_title(notice)}. {notice['message']}", quote=False)}
    try:
        # The status is the whole answer, so its body is not waited for.
        with httpx.stream("POST", address, json=body, timeout=_SECONDS_PER_TRY) as answer:
            status, wait = answer.status_code, answer.headers.get("Retry-After", "")
    except (httpx.UnsupportedProtocol, httpx.InvalidURL):
        return Refusal("not an HTTP address; Apprise's go in LIFTGATE_NOTICE_URLS", None)
    except httpx.HTTPError as error:
        # The error's own text holds the address.
        return Refusal(type(error).__name__)
    if 200 <= status < 300:
        return None
    return _refusal(status, float(wait) if wait.isdecimal() else 0.0)


def _refusal(status: int, wait: float = 0.0) -> Refusal:
    may_pass = status in (408, 429) or status >= 500
    return Refusal(f"HTTP {status}", wait if may_pass else None)


def _apprise(address: str, notice: Notice) -> Refusal | None:
    import apprise

    # With no image, readers' apps fetch nothing from Apprise's site.
    asset = apprise.AppriseAsset(app_id="liftgate", image_url_mask="", image_url_logo="")
    service = apprise.Apprise(asset=asset)
    if not service.add(address):
        return Refusal("not an address that Apprise knows", None)
    for target in service:
        # By default Apprise sends a text whole, even one that the service refuses as too long.
        if target.overflow_mode == apprise.OverflowMode.UPSTREAM:
            target.overflow_mode = apprise.OverflowMode.TRUNCATE
    # Discord would ring a whole channel for an arm that is named @everyone.
    title, body = (text.replace("@", "@\u200b") for text in (_title(notice), notice["message"]))
    result = service.notify(body, title, body_format=apprise.NotifyFormat.TEXT)
    if result:
        return None
    # Apprise gives the status only in its log, beside much that may be secret.
    log = " ".join(entry.message for entry in result.logs())
    status = re.search(r"error=(\d{3})\b", log)
    return _refusal(int(status[1])) if status else Refusal("refused, or not reached")
