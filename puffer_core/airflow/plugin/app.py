"""The routes of the Corpus page. All of them only read, and all need the right to read the ingest DAG."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Any, TypeVar
from urllib.parse import parse_qsl

from airflow.api_fastapi.auth.managers.models.resource_details import DagAccessEntity
from airflow.api_fastapi.core_api.security import GetUserDep, requires_access_dag
from fastapi import Depends, FastAPI, HTTPException, Request
from fastapi.responses import RedirectResponse, Response

from puffer_core.airflow import INGEST_DAG
from puffer_core.airflow.config import load_config
from puffer_core.airflow.connections import open_corpus
from puffer_core.airflow.plugin import pages
from puffer_core.airflow.plugin.links import Links
from puffer_core.airflow.wording import in_airflow_terms
from puffer_core.corpus import Corpus
from puffer_core.errors import UsageError
from puffer_core.options import ReportOptions, WithdrawOptions, options_of
from puffer_core.reports.overview import overview
from puffer_core.reports.withdrawn import require_live
from puffer_core.storage.caches import MemoryCache

# Pages that read texts import the engine when they are first asked for, so that the overview need not wait.
if TYPE_CHECKING:
    from puffer_core.reports.ledger import Ledger

Result = TypeVar("Result")

MOST_TEXT_BYTES = 8 << 20
TOO_LONG = "That text is too long for this form. Use `puffer explain --text -`."
READ_SECONDS = 15  # well inside a proxy's usual patience
MOST_CLUSTERS = 1000
CACHE_BYTES = 64 << 20  # for one request

app = FastAPI(
    openapi_url=None,
    redirect_slashes=False,
    dependencies=[Depends(requires_access_dag("GET", param_dag_id=INGEST_DAG))],
    exception_handlers=pages.ERROR_PAGES,
)
_cache = MemoryCache[Any](32)


def _may_withdraw(request: Request, user: GetUserDep) -> bool:
    try:
        requires_access_dag("POST", DagAccessEntity.RUN, "puffer_withdraw")(request, user)
    except HTTPException:
        return False
    return True


async def _posted_text(request: Request) -> str | None:
    """The form's text, or None if it is too long. It is read to the end, or a browser shows no answer."""
    body = bytearray()
    async for piece in request.stream():
        body += piece if len(body) <= MOST_TEXT_BYTES else b""
    if len(body) > MOST_TEXT_BYTES:
        return None
    return dict(parse_qsl(body.decode(errors="replace"))).get("text", "")


MayWithdraw = Annotated[bool, Depends(_may_withdraw)]


@app.get("/")
def corpora() -> Response:
    configured = load_config().corpora
    if len(configured) == 1:
        return RedirectResponse(Links(*configured).page())
    return pages.page("corpora", "", corpora=[(Links(name), one.url) for name, one in configured.items()])


@app.get("/{corpus}/")
def corpus_page(corpus: str, history: bool = False) -> Response:
    return _from_overview("corpus", corpus, history)


@app.get("/{corpus}/exclusions")
def exclusions_page(corpus: str) -> Response:
    return _from_overview("exclusions", corpus)


@app.get("/{corpus}/removals")
def removals_page(corpus: str, release: str = "", page: int = 1) -> Response:
    from puffer_core.reports import review

    def gather(ledger: "Ledger") -> dict[str, Any]:
        listed = review.removals_page(ledger, release or None, page, READ_SECONDS)
        return {"listed": listed, "release": release, "releases": ledger.head.in_order, "rule": ledger.rule}

    return _from_ledger("removals", corpus, gather)


@app.get("/{corpus}/clusters")
def clusters_page(corpus: str, page: int = 1) -> Response:
    from puffer_core.reports import review
    from puffer_core.reports.clusters import Clusters

    def gather(ledger: "Ledger") -> dict[str, Any]:
        commits = ledger.commits_of(None)
        groups = _cached_per_commit(
            ledger, ("clusters",), lambda: Clusters(ledger, commits).largest(MOST_CLUSTERS + 1)
        )
        paging, clusters = review.clusters_page(ledger, groups[:MOST_CLUSTERS], page, READ_SECONDS)
        return {"paging": paging, "clusters": clusters, "has_more": len(groups) > MOST_CLUSTERS}

    return _from_ledger("clusters", corpus, gather)


@app.get("/{corpus}/cluster")
def cluster_page(corpus: str, release: str, file: str, row: int, page: int = 1) -> Response:
    from puffer_core.reports import lookup, review

    def gather(ledger: "Ledger") -> dict[str, Any]:
        place = lookup.by_row(ledger, ledger.commits_of(release), file, row)[0]
        return {
            "cluster": review.members_page(ledger, place, page, READ_SECONDS),
            "measure": ledger.rule.measure,
        }

    return _from_ledger("cluster", corpus, gather)


@app.get("/{corpus}/sample")
def sample_page(corpus: str) -> Response:
    return _from_ledger("sample", corpus, lambda ledger: _audited(ledger, None))


@app.get("/{corpus}/release")
def release_page(corpus: str, name: str, may_withdraw: MayWithdraw) -> Response:
    return _from_ledger(
        "release", corpus, lambda ledger: _audited(ledger, name) | {"may_withdraw": may_withdraw}
    )


@app.get("/{corpus}/explain")
def explain_document(
    corpus: str, id: str = "", release: str = "", file: str = "", row: int | None = None
) -> Response:
    given = {"id": id, "release": release, "file": file, "row": row}
    return _explained(corpus, {name: value for name, value in given.items() if value not in ("", None)})


@app.post("/{corpus}/explain")
def explain_text(corpus: str, text: Annotated[str | None, Depends(_posted_text)]) -> Response:
    """A POST only so that the text stays out of addresses and logs."""
    if text is None:
        return _explain_page(corpus, {}, status=413, mistake=TOO_LONG)
    return _explained(corpus, {"text": text})


@app.get("/{corpus}/withdraw")
def withdraw_form(corpus: str, name: str, may_withdraw: MayWithdraw) -> Response:
    release = require_live(_open(corpus).session().log.head(), name)
    if not may_withdraw:
        message = "Withdrawing a release needs the right to trigger the DAG puffer_withdraw."
        return pages.page("message", corpus, 403, message=message)
    hints = {option.name: option.help for option in options_of(WithdrawOptions)}
    return pages.page("withdraw", corpus, release=release, hints=hints, default_corpus=_default_corpus())


def _open(name: str) -> Corpus:
    return open_corpus(load_config().corpus(name))


def _default_corpus() -> str:
    """The corpus of a run whose conf names none."""
    return next(iter(load_config().corpora))


def _nothing_yet(corpus: str) -> Response:
    return pages.page(
        "message", corpus, message="Nothing has been ingested yet. The first ingest creates it."
    )


def _from_overview(template: str, corpus: str, full_history: bool = False) -> Response:
    session = _open(corpus).session()
    if not session.log.exists():
        return _nothing_yet(corpus)
    figures = session.on_head(lambda head: overview(session, head, None, full_history))
    return pages.page(template, corpus, overview=figures, default_corpus=_default_corpus())


def _from_ledger(template: str, corpus: str, gather: Callable[["Ledger"], dict[str, Any]]) -> Response:
    from puffer_core.reports.ledger import Ledger

    session = _open(corpus).session()
    if not session.log.exists():
        return _nothing_yet(corpus)
    return pages.page(
        template, corpus, **session.on_head(lambda head: gather(Ledger(session, head, CACHE_BYTES)))
    )


def _cached_per_commit(ledger: "Ledger", what: tuple[object, ...], compute: Callable[[], Result]) -> Result:
    """Caches a result until the next commit, so that a withdrawal or an erasure takes effect at once."""
    key = repr((ledger.session.address.url, ledger.head.commits[-1].id, what))
    result: Result = _cache.get(key, 1, compute)
    return result


def _audited(ledger: "Ledger", release: str | None) -> dict[str, Any]:
    from puffer_core.reports.audit import audit

    options = ReportOptions(release=release, read_seconds=READ_SECONDS)
    return {
        "overview": overview(ledger.session, ledger.head, release, full_history=False),
        "audit": _cached_per_commit(ledger, ("audit", release), lambda: audit(ledger, options)),
    }


def _explained(corpus: str, asked: dict[str, Any]) -> Response:
    opened = _open(corpus)
    try:
        return _explain_page(corpus, asked, opened.explain(**asked, whole=True) if asked else None)
    except UsageError as error:
        return _explain_page(corpus, asked, status=404, mistake=in_airflow_terms(str(error)))


def _explain_page(
    corpus: str, asked: dict[str, Any], found: object = None, status: int = 200, mistake: str | None = None
) -> Response:
    return pages.page("explain", corpus, status, asked=asked, found=found, mistake=mistake, too_long=TOO_LONG)
