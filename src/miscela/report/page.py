"""The findings as HTML that needs no other file and no network."""

from functools import cache
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from miscela.files import AnyPath, replacing
from miscela.report import clusters, estimates, fit_table, grids, movement, sentences
from miscela.report.figures import Figures, plain_style
from miscela.report.findings import Findings
from miscela.words import visible


def write_page(template: str, findings: Findings, path: AnyPath) -> None:
    html = render(template, findings)
    with replacing(path) as draft:
        draft.write_text(html, encoding="utf-8")


def render(template: str, findings: Findings) -> str:
    """A whole report, or its first part for a notebook."""
    with plain_style():
        page = _environment().get_template(template)
        return page.render(
            findings=findings,
            figures=Figures(findings),
            grids=grids,
            movement=movement,
            estimates=estimates,
            fit_table=fit_table,
            say=sentences,
            clusters=clusters,
        )


@cache
def _environment() -> Environment:
    return Environment(
        loader=PackageLoader("miscela.report"),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_visible_text,
        trim_blocks=True,
        lstrip_blocks=True,
    )


def _visible_text(value: Any) -> Any:
    return visible(value) if isinstance(value, str) and not isinstance(value, Markup) else value
