"""The findings as HTML that needs no other file and no network."""

from functools import cache
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from miscela.files import AnyPath, replacing
from miscela.report import grids, sentences
from miscela.report.figures import Figures, plain_style
from miscela.report.findings import Findings
from miscela.words import visible


def page(findings: Findings) -> str:
    """The whole report."""
    return _render("page.html", findings)


def write_page(findings: Findings, path: AnyPath) -> None:
    html = page(findings)
    with replacing(path) as draft:
        draft.write_text(html, encoding="utf-8")


def notebook(findings: Findings) -> str:
    """The answer, warnings, main figure and groups, as part of someone else's page."""
    return _render("notebook.html", findings)


def _render(template: str, findings: Findings) -> str:
    with plain_style():
        parts = {"figures": Figures(findings), "grids": grids, "say": sentences}
        return _environment().get_template(template).render(findings=findings, **parts)


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("miscela.report"),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_visible_text,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["breakable"] = _breakable
    return environment


def _breakable(text: str) -> Markup:
    """Lets a name_like_this wrap, so that its table fits the page."""
    return Markup("_<wbr>").join(visible(text).split("_"))


def _visible_text(value: Any) -> Any:
    return visible(value) if isinstance(value, str) and not isinstance(value, Markup) else value
