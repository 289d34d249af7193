"""The HTTP service."""

import asyncio
import ipaddress
import secrets
import socket
import sqlite3
import time
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from typing import NamedTuple

import uvicorn
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route, Router

from liftgate.core.errors import SettingsError, public_message
from liftgate.serving.chores import Chore, Problems
from liftgate.serving.decider import Decider
from liftgate.serving.log import DecisionLog
from liftgate.serving.metrics import Metrics
from liftgate.serving.openapi import openapi
from liftgate.serving.requests import MOST_BODY_BYTES, Person, RefusedError, parse
from liftgate.serving.settings import TOKEN_VARIABLE

_LOGGING = "logging decisions"
# While another process holds the log's lock, requests wait in short turns, so that others go on.
_SECONDS_PER_TURN = 0.02
_SECONDS_FOR_LOCK = 5
_SECONDS_TO_FINISH = 10


class _Waiting(NamedTuple):
    people: list[Person]
    answer: "asyncio.Future[list[str]]"
    since: float


class Service:
    def __init__(
        self,
        decider: Callable[[], Decider],
        log: DecisionLog,
        chores: Sequence[Chore],
        token: str | None = None,
    ) -> None:
        self.decider, self.log, self.chores, self.token = decider, log, chores, token
        self.problems, self._waiting = Problems(), list[_Waiting]()
        jobs = [_LOGGING, *(chore.name for chore in chores)]
        self._metrics = Metrics(decider, lambda: {job: job in self.problems for job in jobs})
        log.wait_at_most(_SECONDS_PER_TURN)

    def app(self) -> Router:
        routes = [
            Route("/assign", self._assign, methods=["POST"]),
            Route("/health", self._health),
            Route("/metrics", self._describe),
            Route("/openapi.json", self._describe),
        ]
        return Router(routes, lifespan=self._running)

    async def _health(self, _: Request) -> Response:
        return JSONResponse(
            {
                "status": "degraded" if self.problems else "ok",
                "policy_version": self.decider().version,
                "problems": sorted(self.problems),
            }
        )

    async def _describe(self, request: Request) -> Response:
        try:
            self._admit(dict(request.scope["headers"]))
        except RefusedError as refusal:
            return _refused(refusal)
        if request.url.path == "/metrics":
            return Response(generate_latest(self._metrics), media_type=CONTENT_TYPE_LATEST)
        return JSONResponse(openapi(self.decider(), needs_token=self.token is not None))

    async def _assign(self, request: Request) -> Response:
        start, status = time.monotonic(), 500
        try:
            self._admit(dict(request.scope["headers"]))
            people, is_list = parse(await _body(request))
            # Requests that arrive together share one prediction and one commit.
            loop = asyncio.get_running_loop()
            if not self._waiting:
                loop.call_soon(self._decide_waiting)
            self._waiting.append(_Waiting(people, answer := loop.create_future(), time.monotonic()))
            answers, status = await answer, 200
            content = f"[{', '.join(answers)}]" if is_list else answers[0]
            return Response(content, media_type="application/json")
        except RefusedError as refusal:
            status = refusal.status
            return _refused(refusal)
        finally:
            self._metrics.statuses[status] += 1
            self._metrics.seconds.observe(time.monotonic() - start)

    def _admit(self, headers: Mapping[bytes, bytes]) -> None:
        if self.token is not None:
            scheme, _, given = headers.get(b"authorization", b"").partition(b" ")
            if (
                not secrets.compare_digest(given, self.token.encode())
                or scheme.lower() != b"bearer"
            ):
                raise RefusedError(401, "Send the header `Authorization: Bearer TOKEN`.")
        elif b"origin" in headers:
            # Any page that is open in a browser on this machine can post to loopback.
            raise RefusedError(403, f"A browser needs a token. Set {TOKEN_VARIABLE}.")
        if int(headers.get(b"content-length", 0)) > MOST_BODY_BYTES:
            raise _too_large()

    def _decide_waiting(self) -> None:
        waiting, self._waiting = self._waiting, []
        results: Sequence[list[str] | Exception]
        try:
            requests, tally = [each.people for each in waiting], self._metrics.assignments
            results = self.decider().answer(requests, self.log, tally=tally)
            self.problems.pop(_LOGGING, None)
        except sqlite3.Error as error:
            if getattr(error, "sqlite_errorname", "").startswith("SQLITE_BUSY"):
                waiting = self._out_of_time(waiting)
            if waiting:
                self.problems.note(_LOGGING, f"{error}.")
            results = [RefusedError(503, "The decision could not be logged.") for _ in waiting]
        except Exception as error:
            results = [RuntimeError(public_message(error)) for _ in waiting]
        for (_, answer, _), result in zip(waiting, results, strict=True):
            if answer.cancelled():
                continue
            if isinstance(result, Exception):
                answer.set_exception(result)
            else:
                answer.set_result(result)

    def _out_of_time(self, waiting: list[_Waiting]) -> list[_Waiting]:
        """The requests that have waited long enough for the lock. The others get another turn."""
        earliest = time.monotonic() - _SECONDS_FOR_LOCK
        self._waiting = [each for each in waiting if each.since >= earliest]
        if self._waiting:
            asyncio.get_running_loop().call_later(_SECONDS_PER_TURN, self._decide_waiting)
        return [each for each in waiting if each.since < earliest]

    @asynccontextmanager
    async def _running(self, _: object) -> AsyncIterator[None]:
        tasks = [asyncio.create_task(chore.repeat(self.problems)) for chore in self.chores]
        yield
        for task in tasks:
            task.cancel()
        # What is not shipped now stays in the log, for the next start or run.
        with suppress(TimeoutError):
            last = (chore.attempt(self.problems) for chore in self.chores if chore.at_exit)
            await asyncio.wait_for(asyncio.gather(*last), _SECONDS_TO_FINISH)


def _refused(refusal: RefusedError) -> Response:
    headers = {"WWW-Authenticate": "Bearer"} if refusal.status == 401 else None
    message = str(refusal).encode(errors="replace").decode()
    return JSONResponse({"detail": message}, refusal.status, headers)


async def _body(request: Request) -> bytes:
    body, more = bytearray(), True
    while more:
        message = await request.receive()
        if message["type"] == "http.disconnect":
            raise RefusedError(400, "The body was cut short.")
        body += message.get("body", b"")
        if len(body) > MOST_BODY_BYTES:
            raise _too_large()
        more = message.get("more_body", False)
    return bytes(body)


def _too_large() -> RefusedError:
    return RefusedError(413, f"A body may have {MOST_BODY_BYTES >> 20} MiB. Send fewer people.")


def listen(host: str, port: int, token: str | None) -> socket.socket:
    """A listening socket. Anything but loopback needs a token."""
    try:
        found = socket.getaddrinfo(
            host or None, port, type=socket.SOCK_STREAM, flags=socket.AI_PASSIVE
        )
        family, kind, protocol, _, address = found[0]
        if token is None and not ipaddress.ip_address(address[0]).is_loopback:
            raise SettingsError(
                f"Other machines could reach {host}. Set {TOKEN_VARIABLE} to a long random text, "
                "which every request must then bring."
            )
        # asyncio switches off Nagle's delay only on sockets that name their protocol.
        return socket.socket(
            family, kind, protocol, socket.create_server(address, family=family).detach()
        )
    except OSError as error:
        raise SettingsError(f"Cannot listen on {host}, port {port}: {error}.") from None


def run(app: Router, listener: socket.socket) -> None:
    """Serve until stopped, and then finish the requests under way."""
    config = uvicorn.Config(
        app,
        log_level="warning",
        access_log=False,
        proxy_headers=False,
        timeout_graceful_shutdown=_SECONDS_TO_FINISH,
    )
    uvicorn.Server(config).run([listener])
