"""Who may ask: this machine or a holder of the token, and never another site in the same browser."""

import hmac
import ipaddress
import re
from collections.abc import Collection

from starlette.exceptions import HTTPException
from starlette.requests import HTTPConnection
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from twf.server.replies import refusal

POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data: blob:; font-src 'self'; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)
HEADERS = {
    b"content-security-policy": POLICY.encode(),
    b"cross-origin-resource-policy": b"same-origin",  # for plain HTTP, over which browsers send no Sec-Fetch-Site
    b"cross-origin-opener-policy": b"same-origin",
    b"x-content-type-options": b"nosniff",
    b"referrer-policy": b"same-origin",
    b"cache-control": b"no-store",
}
SESSION = "/api/session"


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host.lower() == "localhost"


class Token:
    """A browser holds a cookie derived from it, since `<img>` sends no header. Its name keeps two servers' apart."""

    def __init__(self, secret: str) -> None:
        self._secret = secret.encode()
        self.cookie_name = f"twf-{hmac.digest(self._secret, b'name', 'sha256').hex()[:8]}"
        self.cookie = hmac.digest(self._secret, b"cookie", "sha256").hex()

    def matches(self, given: str) -> bool:
        return hmac.compare_digest(given.encode(errors="replace"), self._secret)

    def admits(self, request: HTTPConnection) -> bool:
        scheme, _, given = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer":
            return self.matches(given.strip())
        return hmac.compare_digest(request.cookies.get(self.cookie_name, "").encode(), self.cookie.encode())


def unauthorised(detail: str) -> HTTPException:
    return HTTPException(401, detail, {"WWW-Authenticate": "Bearer"})


class Guard:
    """Decides from the headers, before any body is read. With `only`, the rest of the API is closed."""

    def __init__(self, app: ASGIApp, token: Token | None, only: Collection[str] | None) -> None:
        self.app, self.token, self.only = app, token, only

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                own = dict(message["headers"])
                message["headers"] = [*message["headers"], *(pair for pair in HEADERS.items() if pair[0] not in own)]
            await send(message)

        objection = self._objection(HTTPConnection(scope))
        await (refusal(objection) if objection else self.app)(scope, receive, send_with_headers)

    def _objection(self, request: HTTPConnection) -> HTTPException | None:
        host, path = request.headers.get("host", "").lower(), request.scope["path"]
        # Any site can point its own name at this machine. It gains nothing by that where a token is asked for.
        if self.token is None and not is_loopback(re.sub(r":\d+$", "", host)):
            return HTTPException(403, "without a token, this server answers only to localhost")
        if not path.startswith("/api/"):
            return None
        own_origin = request.headers.get("origin") in (None, f"http://{host}", f"https://{host}")
        if not own_origin or request.headers.get("sec-fetch-site", "none") not in ("same-origin", "none"):
            return HTTPException(403, "requests from other sites are refused; a proxy must pass on the Host header")
        if self.token and path != SESSION and not self.token.admits(request):
            return unauthorised("this server needs its token")
        if self.only is not None and path not in self.only:
            return HTTPException(403, "this server is read-only")
        return None
