"""The findings as HTML that needs no other file and no network."""

from base64 import b64encode
from functools import cache
from hashlib import sha256
from importlib import resources
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from miscela.files import AnyPath, replacing
from miscela.report import clusters, estimates, fit_table, grids, movement, sentences
from miscela.report.atlas import Atlas
from miscela.report.figures import Figures, plain_style
from miscela.report.findings import Findings, Pinned
from miscela.words import visible


def write_page(template: str, findings: Findings, path: AnyPath, pinned: Pinned | None) -> None:
    html = render(template, findings, pinned)
    with replacing(path) as draft:
        draft.write_text(html, encoding="utf-8", newline="")  # or the digests would not match


def render(template: str, findings: Findings, pinned: Pinned | None = None) -> str:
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
            atlas=Atlas(findings, pinned) if findings.levels else None,
            scripts=_scripts() if pinned else {},
        )


@cache
def _scripts() -> dict[str, Markup]:
    """By their digests, for a policy that lets the page run these and no others."""
    from plotly.offline import get_plotlyjs

    own = resources.files("miscela.report").joinpath("templates", "map.js").read_text("utf-8")
    digests = ((sha256(text.encode()).digest(), text) for text in (get_plotlyjs(), own))
    return {f"sha256-{b64encode(digest).decode()}": Markup(text) for digest, text in digests}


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
