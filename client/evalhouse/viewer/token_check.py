"""Admit only requests that carry the viewer's token, in the address or in the cookie that the address leaves."""

import secrets

from starlette.requests import HTTPConnection
from starlette.responses import PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send
from starlette.websockets import WebSocketClose

_REFUSAL = "This viewer needs its token. Open the address that `evalhouse ui` printed; links then work in this browser."


class TokenCheck:
    """Wraps the whole app, so that pages, downloads and the websocket are all behind it."""

    def __init__(self, app: ASGIApp, token: str, port: int) -> None:
        self._app, self._token = app, token
        self._cookie = f"evalhouse-{port}"  # A browser keeps one set of cookies for all of a host's ports.

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        answer = self._app if scope["type"] == "lifespan" else self._choose_answer(HTTPConnection(scope))
        await answer(scope, receive, send)

    def _choose_answer(self, request: HTTPConnection) -> ASGIApp:
        is_http = request.scope["type"] == "http"
        if is_http and self._is_token(request.query_params.get("token")):
            return self._trade_for_cookie(request)
        # The browser would also send the cookie for a page that is served from another port.
        own = f"http://{request.headers.get('host')}"
        if self._is_token(request.cookies.get(self._cookie)) and request.headers.get("origin", own) == own:
            return self._app
        return PlainTextResponse(_REFUSAL, 403) if is_http else WebSocketClose()

    def _is_token(self, given: str | None) -> bool:
        return secrets.compare_digest((given or "").encode(), self._token.encode())

    def _trade_for_cookie(self, request: HTTPConnection) -> Response:
        """Go on to the same address without the token, so that a copied link does not hold it."""
        query = request.url.remove_query_params("token").query
        response = RedirectResponse(f"/?{query}" if query else "/", 303)
        response.set_cookie(self._cookie, self._token, httponly=True, samesite="lax")
        return response
