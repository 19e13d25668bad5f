import base64
import re
import shutil
from xml.etree import ElementTree

import matplotlib
import numpy as np
import polars as pl
import pytest

import miscela
from miscela.report.page import render

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")


def lettering(html):
    """The texts of each figure."""
    images = map(base64.b64decode, re.findall(r'src="data:image/svg\+xml;base64,([^"]+)"', html))
    return [
        {text.text for text in ElementTree.fromstring(svg).findall(".//{*}text")} for svg in images
    ]


def test_the_report_has_each_part_in_order(heights):
    html = render("page.html", heights._findings)
    parts = [
        "2 overlapping groups",
        "Warning.",
        "<figure",
        "Effective count",
        "Why this number of groups",
        "(26%) are uncertain",
        "The groups largely follow sex",
        "drawn from the model",
        "separated by commas",
        "heights.csv -k 1-3",
    ]
    places = [html.index(part) for part in parts]
    assert places == sorted(places)
    assert {"Cut-off", f"{heights.model.cutoffs()[0]:.1f}"} <= lettering(html)[0]


def test_the_page_is_the_same_whatever_matplotlibs_settings(heights):
    plain = heights._repr_html_()
    with matplotlib.rc_context({"text.usetex": True, "axes.facecolor": "black"}):
        assert heights._repr_html_() == plain
        assert matplotlib.rcParams["axes.facecolor"] == "black"


def test_a_notebook_shows_users_text_literally(hostile):
    html = hostile._repr_html_()
    assert "mathjax_ignore" in html
    assert "&lt;script&gt;alert(1)&lt;/script&gt;" in html
    assert not re.search("<script|<i>|\x1b|\x07", html)
    assert {"<script>alert(1)</script>", r"$x$ $\oops{$"} <= lettering(html)[0]


RNG = np.random.default_rng(0)
GROUP = np.arange(120) % 2
SPREAD = RNG.normal(6 * GROUP[:, None], size=(120, 8))
COUNTS = pl.DataFrame({"visits": RNG.poisson(2 + 9 * GROUP), "calls": RNG.poisson(9 - 7 * GROUP)})


@pytest.mark.parametrize(
    ("data", "options", "sentence", "label"),
    [
        (SPREAD[:, :2], {"method": "kmeans", "k": "1-3"}, "gap statistic", "Group 1: 50%"),
        (SPREAD[:, :1], {"method": "kmeans", "k": 2, "holdout": 0.2}, "held out", "Cut-off"),
        (SPREAD, {"method": "kmeans", "k": 60}, "50 largest of 60 groups", "Second blend"),
        (SPREAD[::2, :2], {"k": "1-2"}, "no evidence of groups", "90% of a group"),
        (SPREAD[:, :1], {"k": 2, "intervals": True}, "95% interval", "All groups"),
        (np.vstack([SPREAD[:, :2], [9, -4]]), {"k": 2, "noise": True}, "are noise", "Noise"),
        (COUNTS, {"k": 2, "family": "poisson"}, "Counts show the rate", "visits"),
        (COUNTS > 5, {"k": 2}, "Categories show their share", "visits = True"),
    ],
    ids=["k-means", "one column", "many", "one group", "intervals", "noise", "counts", "flags"],
)
def test_each_kind_of_analysis_gets_its_own_words_and_figure(data, options, sentence, label):
    html = render("page.html", miscela.fit(data, **options)._findings)
    assert sentence in html
    assert label in lettering(html)[0]


@pytest.mark.skipif(not CHROMIUM, reason="Chromium is not installed")
def test_in_a_browser_the_report_fits_any_screen_and_runs_nothing(penguins, hostile, tmp_path):
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        # Without the page's own policy, so that escaping alone must hold.
        tab = playwright.chromium.launch(executable_path=CHROMIUM).new_page(bypass_csp=True)
        fetched = []
        tab.on("request", lambda request: fetched.append(request.url))
        paths = [tmp_path / "penguins.html", tmp_path / "hostile.html"]
        for analysis, path in zip([penguins, hostile], paths, strict=True):
            analysis.report(path)
            tab.goto(path.as_uri())
            assert tab.evaluate("[...document.images].filter(i => i.naturalWidth).length") >= 3
            assert tab.evaluate("[...document.images].every(i => i.naturalWidth)")
            for width in (1280, 360):
                tab.set_viewport_size({"width": width, "height": 800})
                assert tab.evaluate("document.documentElement.scrollWidth") <= width
                # Tables of rows may scroll sideways, but the groups are seen whole.
                groups = tab.locator(".scroll").first
                assert groups.evaluate("box => box.scrollWidth <= box.clientWidth")
        assert fetched == [path.as_uri() for path in paths]
        assert tab.locator("script, i").count() == 0
        text = " ".join(tab.inner_text("body").split())
        for literal in [
            "<script>alert(1)</script>",
            r"$x$ $\oops{$",
            r"[b]\x1b[31m",
            r"</td>\u202e",
            "{{ 7 * 7 }}",
            "<img src=x>",
            "a&amp;b.parquet",
        ]:
            assert literal in text
