"""Turns templates and errors into HTML responses."""

import secrets
from typing import Any

from fastapi import Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, RedirectResponse, Response
from starlette.exceptions import HTTPException

from puffer_core.airflow.plugin.links import Links
from puffer_core.airflow.wording import in_airflow_terms
from puffer_core.errors import PufferError, UsageError
from puffer_core.reports.html import POLICY, render

_REFUSALS = {
    401: "You are not logged in to Airflow.",
    403: "This page needs the right to read the DAG puffer_ingest. Ask whoever runs this Airflow.",
    404: "There is no such page.",
}


def page(template: str, corpus: str, status: int = 200, **values: Any) -> Response:
    nonce = secrets.token_hex(16)
    policy = f"{POLICY}; script-src 'nonce-{nonce}'; connect-src 'self'"
    values |= {"links": Links(corpus), "policy": policy, "nonce": nonce}
    html = render(f"{template}_page.html", __package__, **values)
    headers = {
        "Content-Security-Policy": f"{policy}; frame-ancestors 'self'",
        "Cache-Control": "no-store",
        "X-Content-Type-Options": "nosniff",
    }
    return HTMLResponse(html, status, headers)


def _show_error(request: Request, error: Exception) -> Response:
    status = 404 if isinstance(error, UsageError) else 500
    return page(
        "message", request.path_params.get("corpus", ""), status, message=in_airflow_terms(str(error))
    )


def _show_mistake(request: Request, error: RequestValidationError) -> Response:
    problems = " ".join(f"{problem['loc'][-1]}: {problem['msg']}." for problem in error.errors())
    return page("message", request.path_params.get("corpus", ""), 422, message=problems)


def _show_refusal(request: Request, error: HTTPException) -> Response:
    # Airflow answers 403 to a token that it can no longer read, as after its secret has changed.
    if error.status_code != 401 and "token" not in error.detail.lower():
        return page("message", "", error.status_code, message=_REFUSALS.get(error.status_code, error.detail))
    login, headers = Links().login(request.url.path, request.url.query), request.headers
    is_window = "text/html" in headers.get("accept", "") and headers.get("sec-fetch-dest") != "iframe"
    if is_window and request.method == "GET":
        return RedirectResponse(login, 303)
    return page("message", "", error.status_code, message=_REFUSALS[401], login=login)


ERROR_PAGES: dict[Any, Any] = {
    PufferError: _show_error,
    OSError: _show_error,
    RequestValidationError: _show_mistake,
    HTTPException: _show_refusal,
}
