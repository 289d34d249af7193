"""The HTTP service."""

import asyncio
import ipaddress
import secrets
import socket
import sqlite3
import sys
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

import uvicorn
from fastapi import FastAPI, Request, Response
from fastapi.responses import JSONResponse

from liftgate.core.errors import SettingsError, public_message
from liftgate.serving.decider import Decider
from liftgate.serving.log import DecisionLog
from liftgate.serving.requests import MOST_BODY_BYTES, Person, RefusedError, parse
from liftgate.serving.settings import TOKEN_VARIABLE

_SECONDS_BETWEEN_LOOKS = 1
_SECONDS_BETWEEN_SHIPMENTS = 900
_SECONDS_TO_FINISH = 10


@dataclass(eq=False)
class Service:
    decider: Decider
    log: DecisionLog
    # These two run in a thread. The first gives today's decider, and the second ships the log.
    current: Callable[[], Decider]
    ship: Callable[[], None]
    token: str | None = None
    problems: dict[str, str] = field(default_factory=dict)
    _waiting: list[tuple[list[Person], "asyncio.Future[list[str]]"]] = field(default_factory=list)

    def app(self) -> FastAPI:
        # The documentation pages would load their scripts from the internet.
        app = FastAPI(lifespan=self._running, openapi_url=None)
        app.add_route("/assign", self._assign, ["POST"])
        app.add_route("/health", self._health, ["GET"])
        return app

    async def _health(self, _: Request) -> Response:
        deployment = self.decider.deployment
        return JSONResponse(
            {
                "status": "degraded" if self.problems else "ok",
                "policy_version": deployment and deployment.number,
                "problems": sorted(self.problems),
            }
        )

    async def _assign(self, request: Request) -> Response:
        try:
            self._admit(dict(request.scope["headers"]))
            people, is_list = parse(await _body(request))
            answers = await self._decided(people)
        except RefusedError as refusal:
            headers = {"WWW-Authenticate": "Bearer"} if refusal.status == 401 else None
            message = str(refusal).encode(errors="replace").decode()
            return JSONResponse({"detail": message}, refusal.status, headers)
        content = f"[{', '.join(answers)}]" if is_list else answers[0]
        return Response(content, media_type="application/json")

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

    def _decided(self, people: list[Person]) -> Awaitable[list[str]]:
        """Requests that arrive together share one prediction and one commit."""
        loop = asyncio.get_running_loop()
        if not self._waiting:
            loop.call_soon(self._decide_waiting)
        self._waiting.append((people, answer := loop.create_future()))
        return answer

    def _decide_waiting(self) -> None:
        waiting, self._waiting = self._waiting, []
        results: Sequence[list[str] | Exception]
        try:
            results = self.decider.answer([people for people, _ in waiting], self.log)
            self.problems.pop("logging decisions", None)
        except sqlite3.Error as error:
            self._note("logging decisions", f"{error}.")
            results = [RefusedError(503, "The decision could not be logged.") for _ in waiting]
        except Exception as error:
            results = [RuntimeError(public_message(error)) for _ in waiting]
        for (_, answer), result in zip(waiting, results, strict=True):
            if answer.cancelled():
                continue
            if isinstance(result, Exception):
                answer.set_exception(result)
            else:
                answer.set_result(result)

    @asynccontextmanager
    async def _running(self, _: FastAPI) -> AsyncIterator[None]:
        chores = [
            asyncio.create_task(self._repeat(*chore))
            for chore in (
                ("following the champion", self._follow, _SECONDS_BETWEEN_LOOKS),
                ("shipping decisions", self.ship, _SECONDS_BETWEEN_SHIPMENTS),
            )
        ]
        yield
        for chore in chores:
            chore.cancel()
        await self._attempt("shipping decisions", self.ship)

    def _follow(self) -> None:
        if (decider := self.current()) is not self.decider:
            self.decider = decider
            print(f"Serving {decider}.", file=sys.stderr)

    async def _repeat(self, name: str, chore: Callable[[], None], seconds: float) -> None:
        while True:
            await self._attempt(name, chore)
            await asyncio.sleep(seconds)

    async def _attempt(self, name: str, chore: Callable[[], None]) -> None:
        try:
            await asyncio.to_thread(chore)
            self.problems.pop(name, None)
        except Exception as error:
            self._note(name, public_message(error))

    def _note(self, name: str, message: str) -> None:
        if self.problems.get(name) != message:
            print(f"Trouble with {name}: {message}", file=sys.stderr)
        self.problems[name] = message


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


def run(app: FastAPI, listener: socket.socket) -> None:
    """Serve until stopped, and then finish the requests under way."""
    config = uvicorn.Config(
        app, log_level="warning", access_log=False, timeout_graceful_shutdown=_SECONDS_TO_FINISH
    )
    uvicorn.Server(config).run([listener])
