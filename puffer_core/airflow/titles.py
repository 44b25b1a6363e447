"""What a run is for, in a line."""

from collections.abc import Mapping
from typing import Any

from puffer_core.summaries import first_of

_MOST_NAMED = 5


def run_title(dag_id: str, form: Mapping[str, Any]) -> str | None:
    """None for a DAG that is not PUFFER's. It validates nothing, since a bad run needs a title too."""
    match dag_id:
        case "puffer_ingest":
            return f"Ingest {form['release']} into {form['corpus']}"
        case "puffer_withdraw" if form["block"]:
            return f"Block {_releases(form)} in {form['corpus']}"
        case "puffer_withdraw":
            verb = "Unblock and withdraw" if form["unblock"] else "Withdraw"
            return f"{verb} {_releases(form)} from {form['corpus']}"
        case "puffer_exclude" if form["lift"]:
            return f"Lift {form['name']} in {form['corpus']}"
        case "puffer_exclude":
            return f"Exclude {form['name']} from {form['corpus']}"
        case "puffer_reorder":
            return f"Give {_releases(form)} priority {form['priority']} in {form['corpus']}"
        case "puffer_maintain":
            return f"Maintain {form['corpus'] or 'all corpora'}"
        case "puffer_watch":
            return "Watch the landing folders"
    return None


def _releases(form: Mapping[str, Any]) -> str:
    fields = (form["release"] or [], form.get("matching") or [])
    names = [name for field in fields for name in ([field] if isinstance(field, str) else field) if name]
    return first_of(names, _MOST_NAMED) or "no release"
