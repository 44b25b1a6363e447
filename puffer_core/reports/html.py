"""Renders pages. They load nothing, and every value in them is escaped."""

import re
import unicodedata
from collections import Counter
from functools import cache
from typing import Any

import jinja2

from puffer_core.reports import charts, wording
from puffer_core.summaries import counted
from puffer_core.version import __version__

POLICY = "default-src 'none'; style-src 'unsafe-inline'; form-action 'self'; base-uri 'none'"

# Control characters other than line ends and tabs, and the overrides that would turn text around.
_INVISIBLE = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202d\u202e]")


def render(template: str, package: str = "puffer_core.reports", **values: Any) -> bytes:
    """`package` may bring templates that build on those here."""
    return _environment(package).get_template(template).render(values).encode(errors="replace")


@cache
def _environment(package: str) -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.ChoiceLoader([jinja2.PackageLoader(name) for name in (package, "puffer_core.reports")]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(charts=charts, wording=wording, policy=POLICY, version=__version__, links=None)
    environment.filters.update(
        n="{:,}".format,
        counted=counted,
        percent=wording.percent,
        similarity=wording.similarity,
        duration=wording.duration,
        direction=_direction,
        visible=lambda text: _INVISIBLE.sub(lambda found: ascii(found[0])[1:-1], str(text)),
    )
    return environment


def _direction(text: str) -> str:
    """The writing direction of most of its letters. A browser would go by the first letter alone."""
    kinds = Counter(map(unicodedata.bidirectional, text[:2000]))
    return "rtl" if kinds["R"] + kinds["AL"] > kinds["L"] else "ltr"
