"""The dashboard over HTTP. It answers GET alone."""

import socket
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from ipaddress import ip_address
from urllib.parse import urlsplit

from liftgate.core.errors import LiftgateError, SettingsError, public_message
from liftgate.dashboard.site import NoSuchPageError, Site
from liftgate.report.page import render


class Server(ThreadingHTTPServer):
    def __init__(self, site: Site, host: str, port: int) -> None:
        self.site, self.host = site, host
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        try:
            super().__init__((host, port), _Handler)
        except OSError as error:
            raise SettingsError(
                f"The dashboard cannot listen on {host}, port {port}: {error}. "
                "Choose another with --port, or stop the program that uses it."
            ) from None

    @property
    def url(self) -> str:
        host = f"[{self.host}]" if self.address_family == socket.AF_INET6 else self.host
        return f"http://{host}:{self.server_port}/"

    def answer(self, address: str, host_header: str) -> tuple[HTTPStatus, str]:
        # A web page could otherwise read the dashboard, by pointing its own name at loopback.
        is_private = ip_address(str(self.server_address[0])).is_loopback
        names = (self.host, self.server_address[0], "localhost", "127.0.0.1")
        if is_private and urlsplit(f"//{host_header}").hostname not in names:
            return HTTPStatus.MISDIRECTED_REQUEST, f"The dashboard answers only at {self.url}"
        try:
            return HTTPStatus.OK, self.site.page(address)
        except NoSuchPageError:
            status, message = HTTPStatus.NOT_FOUND, "There is no such page."
        except (LiftgateError, OSError) as error:
            status, message = HTTPStatus.SERVICE_UNAVAILABLE, public_message(error)
        return status, render("dashboard/error.html", site=self.site, message=message, plotly=False)


class _Handler(BaseHTTPRequestHandler):
    server: Server

    def handle(self) -> None:
        # A browser that moves on before a page has arrived is no fault.
        with suppress(ConnectionError):
            super().handle()

    def do_GET(self) -> None:
        address = urlsplit(self.path).path.removeprefix("/") or "index.html"
        status, page = self.server.answer(address, self.headers.get("Host", ""))
        is_script, body = status == HTTPStatus.OK and address.endswith(".js"), page.encode()
        self.send_response(status)
        kind = "text/javascript" if is_script else "text/html"
        self.send_header("Content-Type", f"{kind}; charset=utf-8")
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Cache-Control", "max-age=3600" if is_script else "no-store")
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_: object) -> None:
        """The terminal keeps the address in sight, in the place of a line for each request."""
