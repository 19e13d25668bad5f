"""The map of a clustering, in a real browser."""

import json
import re
import shutil

import numpy as np
import polars as pl
import pytest
from sklearn.neighbors import KNeighborsClassifier

import miscela

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
HOSTILE = '</script><img src=x onerror="document.title=1"> <b>$x$ &amp; <!--'


def data_of(path):
    return json.loads(re.search('application/json">(.*?)</script>', path.read_text())[1])


def test_the_map_parts_groups_that_no_flat_view_parts(tmp_path):
    rng = np.random.default_rng(0)
    found = miscela.cluster(rng.normal(8 * np.eye(24)[np.arange(480) % 24]), 24)
    found.report(path := tmp_path / "page.html")
    data = data_of(path)
    points, groups = np.c_[data["x"], data["y"]], np.array(data["groupings"][0]["of"])
    assert groups.tolist() == found.assign()["group"].to_list()
    half = KNeighborsClassifier(1).fit(points[:240], groups[:240])
    assert half.score(points[240:], groups[240:]) > 0.97


def test_long_texts_leave_the_page_small(tmp_path):
    rng = np.random.default_rng(0)
    rows = pl.DataFrame(rng.normal(np.arange(9000)[:, None] % 2 * 9, size=(9000, 2)))
    table = rows.with_columns(text=pl.format("漢字 " * 200 + "{}", pl.int_range(pl.len())))
    miscela.cluster(table, 2, effort="quick").report(path := tmp_path / "page.html")
    assert path.stat().st_size < 7e6


@pytest.mark.skipif(not CHROMIUM, reason="Chromium is not installed")
def test_a_reader_can_point_highlight_switch_and_print(tmp_path):
    from playwright.sync_api import sync_playwright

    rows = np.random.default_rng(0).normal(np.repeat([[0, 0], [9, 0], [0, 9]], [50, 40, 30], 0))
    table = pl.DataFrame(rows, schema=[HOSTILE[:30], "<i>y</i>"])
    table = table.with_columns(note=pl.format("{} {}", pl.lit(HOSTILE), pl.int_range(pl.len())))
    found = miscela.cluster(table).rename({1: "<b>bold</b>"})
    found.report(path := tmp_path / "page.html")
    with sync_playwright() as playwright:
        tab = playwright.chromium.launch(executable_path=CHROMIUM).new_page()
        fetched, faults = [], []
        tab.on("request", lambda request: fetched.append(request.url))
        tab.on("pageerror", faults.append)
        tab.on("console", lambda message: message.type == "error" and faults.append(message.text))
        tab.goto(path.as_uri())
        lit = tab.locator("#map-plot .trace").last.locator(".point")
        assert lit.count() == 120

        tab.select_option("#map-group", "1")
        assert lit.count() == 40
        lit.first.hover(force=True)
        shown = tab.locator("#map-tip").inner_text()
        assert "Group 1 (<b>bold</b>)" in shown
        assert f"{HOSTILE} " in shown
        assert "<i>y</i>: " in shown
        assert tab.locator("#map-plot .ytitle").text_content() == "<i>y</i>"
        assert tab.locator("main b, main i, img[src=x]").count() == 0

        tab.select_option("#map-grouping", index=1)
        n_groups = found.to_dict()["alternatives"][0]["n_groups"]
        assert tab.locator("#map-group option").count() == n_groups + 1
        assert lit.count() == 120

        tab.set_viewport_size({"width": 360, "height": 800})
        tab.wait_for_function("() => document.documentElement.scrollWidth <= 360")
        assert not tab.locator("#map img").is_visible()
        tab.emulate_media(media="print")
        assert tab.locator("#map img").is_visible()
        assert not tab.locator("#map-group").is_visible()
    assert (fetched, faults) == ([path.as_uri()], [])
