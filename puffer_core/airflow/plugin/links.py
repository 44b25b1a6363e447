"""The addresses of the pages, and the link that leads from a task to its release's."""

from typing import TYPE_CHECKING, Any, NamedTuple
from urllib.parse import quote, urlencode, urlsplit

from airflow.sdk import DAG, BaseOperatorLink
from airflow.sdk.configuration import conf

from puffer_core.airflow.plugin import PREFIX

if TYPE_CHECKING:
    from puffer_core.reports.results import Document


class Links(NamedTuple):
    """Builds the addresses of one corpus's pages. Names go in the query, which no proxy rewrites."""

    corpus: str = ""

    def airflow(self, path: str) -> str:
        return f"{urlsplit(_base_url()).path}/{path}"

    def home(self) -> str:
        return self.airflow(f"{PREFIX}/")

    def frame(self) -> str:
        """Airflow shows a page in its frame at this path, followed by the page's own."""
        return self.airflow(f"plugin/{PREFIX}")

    def login(self, path: str, query: str) -> str:
        """Airflow's login, which then leads to the page at `path`, inside Airflow."""
        page = self.home() + quote(path.partition(f"/{PREFIX}/")[2]) + (f"?{query}" if query else "")
        return self.airflow(f"api/v2/auth/login?{urlencode({'next': self.frame() + page})}")

    def page(self, name: str = "", /, **query: object) -> str:
        path = f"{self.home()}{quote(self.corpus, safe='')}/{name}"
        return f"{path}?{urlencode(query)}" if query else path

    def history(self) -> str:
        return self.page(history="true") + "#history"

    def release(self, name: str) -> str:
        return self.page("release", name=name)

    def document(self, document: "Document") -> str:
        return self.page("explain", release=document.release, file=document.file, row=document.row)

    def cluster(self, document: "Document") -> str:
        return self.page("cluster", release=document.release, file=document.file, row=document.row)


class ReleaseLink(BaseOperatorLink):
    """The button on a task's page that opens its release."""

    name = "Release in the corpus"

    def get_link(self, operator: Any, *, ti_key: Any) -> str:
        """Airflow calls this in the task's process, where `ti_key` is the task instance itself."""
        params = ti_key.get_template_context()["params"]
        links, named = Links(params["corpus"]), params["release"] or []
        releases = [named] if isinstance(named, str) else named
        page = links.release(releases[0]) if len(releases) == 1 else links.page()
        return f"{_base_url()}/plugin/{PREFIX}{page}"


def link_to_release(dag: DAG) -> None:
    """Adds the link to each task that is not mapped. A link costs its task one more call to the API."""
    for task in dag.tasks:
        if not task.is_mapped:
            task.operator_extra_links = (*task.operator_extra_links, ReleaseLink())


def _base_url() -> str:
    return str(conf.get("api", "base_url", fallback="") or "").rstrip("/")
