"""The report in headless Chromium."""

import pytest
from report_helpers import MODELS, PROMPT, filmed_page, hostile_page, traffic_example


@pytest.fixture(scope="module")
def tab(browser):
    """Its `events` has each request, dialog, error and line of the console."""
    tab = browser.new_page(offline=True)
    tab.events = []
    tab.on("request", lambda r: r.url.startswith("data:") or tab.events.append(r.url))
    tab.on("dialog", lambda dialog: (tab.events.append(dialog.message), dialog.dismiss()))
    for event in ("console", "pageerror"):
        tab.on(event, lambda message: tab.events.append(str(message)))
    return tab


def show(tab, page):
    tab.goto("about:blank")
    tab.events.clear()
    tab.goto(page.as_uri())


@pytest.mark.parametrize("make", [hostile_page, filmed_page])
def test_it_draws_all_fits_a_phone_asks_for_nothing_and_logs_nothing(tab, tmp_path_factory, make):
    show(tab, page := make(tmp_path_factory))
    tab.evaluate("document.querySelectorAll('details').forEach(details => details.open = true)")
    widths = tab.evaluate("[...document.images].map(image => image.naturalWidth)")
    assert len(widths) > 10 and min(widths) >= 200
    # The policy would block a style sheet with another digest.
    assert tab.evaluate("getComputedStyle(document.body).maxWidth") == "1120px"
    for width in (360, 1280):
        tab.set_viewport_size({"width": width, "height": 800})
        assert tab.evaluate("document.documentElement.scrollWidth") <= width
    targets = "[...document.links].filter(link => link.hash).map(link => link.hash)"
    assert tab.evaluate(f"{targets}.filter(hash => !document.querySelector(hash))") == []
    assert tab.events == [page.as_uri()]


def test_hostile_text_is_read_as_text(tab, tmp_path_factory):
    show(tab, hostile_page(tmp_path_factory))
    assert tab.locator("h1 b").inner_text() == MODELS[0]
    assert tab.locator("blockquote").first.inner_text()[2:] == PROMPT
    assert tab.locator("script, bdi *, [onerror]").count() == 0


def test_a_table_downloads(tab, tmp_path_factory):
    show(tab, page := hostile_page(tmp_path_factory))
    with tab.expect_download() as started:
        tab.locator("#ranking").get_by_text("LaTeX").click()
    exported = page.with_name("tables") / started.value.suggested_filename
    assert exported.name == "ranking.tex"
    assert started.value.path().read_bytes() == exported.read_bytes()


def test_the_traffic_report_draws_its_overlays_and_asks_for_nothing(tab, tmp_path_factory):
    show(tab, page := traffic_example(tmp_path_factory))
    assert tab.locator("article use").first.bounding_box()["width"] > 250
    assert tab.evaluate("getComputedStyle(document.querySelector('polyline')).fill") == "none"
    for width in (360, 1280):
        tab.set_viewport_size({"width": width, "height": 800})
        assert tab.evaluate("document.documentElement.scrollWidth") <= width
    assert tab.events == [page.as_uri()]
