"""The routes of the Corpus page. All of them only read, and all need the right to read the ingest DAG."""

import secrets
from typing import Annotated, Any
from urllib.parse import parse_qsl

from airflow.api_fastapi.core_api.security import requires_access_dag
from fastapi import Depends, FastAPI, HTTPException, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, RedirectResponse, Response

from puffer_core.airflow import INGEST_DAG
from puffer_core.airflow.config import load_config
from puffer_core.airflow.connections import open_corpus
from puffer_core.airflow.plugin.links import Links
from puffer_core.catalog.manifest import Manifest
from puffer_core.corpus import Corpus
from puffer_core.errors import PufferError, UsageError
from puffer_core.execution.session import Session
from puffer_core.options import ReportOptions, WithdrawOptions, options_of
from puffer_core.reports.html import POLICY, render
from puffer_core.reports.overview import overview
from puffer_core.reports.results import Audit
from puffer_core.storage.caches import MemoryCache

MOST_TEXT_BYTES = 8 << 20
READ_SECONDS = 15  # well inside a proxy's usual patience

app = FastAPI(
    openapi_url=None,
    redirect_slashes=False,
    dependencies=[Depends(requires_access_dag("GET", param_dag_id=INGEST_DAG))],
)
_audits = MemoryCache[Audit](32)


@app.get("/")
def corpora() -> Response:
    configured = load_config().corpora
    if len(configured) == 1:
        return RedirectResponse(Links(*configured).page())
    return _page("corpora", "", corpora=[(Links(name), one.url) for name, one in configured.items()])


@app.get("/{corpus}/")
def corpus_page(corpus: str, history: bool = False) -> Response:
    session = _open(corpus).session()
    if not session.log.exists():
        return _page("message", corpus, message="Nothing has been ingested yet. The first ingest creates it.")
    return _page(
        "corpus", corpus, overview=session.on_head(lambda head: overview(session, head, None, history))
    )


@app.get("/{corpus}/removals")
def removals_page(corpus: str) -> Response:
    return _audited("removals", corpus, None)


@app.get("/{corpus}/release")
def release_page(corpus: str, name: str) -> Response:
    return _audited("release", corpus, name)


@app.get("/{corpus}/explain")
def explain_document(
    corpus: str, id: str = "", release: str = "", file: str = "", row: int | None = None
) -> Response:
    given = {"id": id, "release": release, "file": file, "row": row}
    return _explained(corpus, {name: value for name, value in given.items() if value not in ("", None)})


async def _posted_text(request: Request) -> str:
    body = bytearray()
    async for piece in request.stream():
        body += piece
        if len(body) > MOST_TEXT_BYTES:
            raise HTTPException(413, "That text is too long for this form. Use `puffer explain --text -`.")
    return dict(parse_qsl(body.decode(errors="replace"))).get("text", "")


@app.post("/{corpus}/explain")
def explain_text(corpus: str, text: Annotated[str, Depends(_posted_text)]) -> Response:
    """A POST only so that the text stays out of addresses and logs."""
    return _explained(corpus, {"text": text})


@app.get("/{corpus}/withdraw")
def withdraw_form(corpus: str, name: str) -> Response:
    release = _open(corpus).session().log.head().require(name)
    hints = {option.name: option.help for option in options_of(WithdrawOptions)}
    return _page("withdraw", corpus, release=release, hints=hints)


@app.exception_handler(PufferError)
@app.exception_handler(OSError)
def _show_error(request: Request, error: Exception) -> Response:
    status = 404 if isinstance(error, UsageError) else 500
    return _page("message", request.path_params.get("corpus", ""), status, message=str(error))


@app.exception_handler(RequestValidationError)
def _show_mistake(request: Request, error: RequestValidationError) -> Response:
    problems = " ".join(f"{problem['loc'][-1]}: {problem['msg']}." for problem in error.errors())
    return _page("message", request.path_params.get("corpus", ""), 422, message=problems)


def _open(name: str) -> Corpus:
    return open_corpus(load_config().corpus(name))


def _audited(template: str, corpus: str, release: str | None) -> Response:
    session = _open(corpus).session()

    def show(head: Manifest) -> Response:
        figures = overview(session, head, release, full_history=False)
        return _page(template, corpus, overview=figures, audit=_audit(session, head, release))

    return session.on_head(show)


def _audit(session: Session, head: Manifest, release: str | None) -> Audit:
    """Kept for one commit only, so that a withdrawal or a block takes effect at once."""
    from puffer_core.reports.audit import audit
    from puffer_core.reports.ledger import Ledger

    key = repr((session.address.url, head.commits[-1].id, release))
    options = ReportOptions(release=release, read_seconds=READ_SECONDS)
    return _audits.get(key, 1, lambda: audit(Ledger(session, head), options))


def _explained(corpus: str, asked: dict[str, Any]) -> Response:
    opened = _open(corpus)
    try:
        found = opened.explain(**asked) if asked else None
    except UsageError as error:
        return _page("explain", corpus, 404, asked=asked, found=None, mistake=str(error))
    return _page("explain", corpus, asked=asked, found=found, mistake=None)


def _page(template: str, corpus: str, status: int = 200, **values: Any) -> Response:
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
