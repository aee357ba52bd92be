"""The built book in a real browser, served on loopback with every other address blocked."""

import re
import shutil
import subprocess
import sys
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote, urlsplit

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright

import qdlib as qd

ROOT = Path(__file__).parents[1]
HTML = ROOT / "_build" / "html"
pytestmark = pytest.mark.slow
parametrize_viewports = pytest.mark.parametrize("page", [1280, 390], ids=["desktop", "phone"], indirect=True)
IS_MATH_TYPESET = "[...document.querySelectorAll('.math')].every(e => e.querySelector('mjx-container'))"

# Returns a message for each legibility problem on the open page.
FIND_LAYOUT_ERRORS = """() => {
  const errors = [];
  const article = document.querySelector("article");
  const isPhone = innerWidth < 700;
  const hasOverflow = (element) => element.scrollWidth > element.clientWidth + 1;
  const addError = (kind, element) => errors.push(`${kind}: ${(element.src ?? element.innerText).slice(0, 60)}`);
  for (const image of article.querySelectorAll("img")) {
    if (image.alt.split(" ").length < 5) addError("no alternative text", image);
    if (image.clientWidth < 0.65 * parseFloat(image.style.width)) addError("figure shrunk", image);
  }
  for (const table of article.querySelectorAll("table")) {
    const container = table.parentElement;
    const bounds = container.getBoundingClientRect();
    if ([table, ...table.querySelectorAll("td, th, p")].some(hasOverflow)) addError("clipped cell", table);
    if (!hasOverflow(container)) continue;
    if (!isPhone) addError("table too wide", table);
    if (!container.previousElementSibling?.matches(".scroll-hint:not([hidden])")) addError("no scroll hint", table);
    container.scrollLeft = container.scrollWidth;
    const [first, ...others] = [...table.rows[0].cells].map((cell) => cell.getBoundingClientRect());
    if (first.left < bounds.left - 1) addError("first column not sticky", table);
    if (others.some((cell) => first.width + cell.width > bounds.width + 2)) addError("column never visible", table);
  }
  for (const formula of article.querySelectorAll("div.math")) {
    if (formula.querySelector("mjx-math").getBoundingClientRect().width > formula.clientWidth + 1)
      addError("formula too wide", formula.previousElementSibling);
  }
  if (article.querySelector(".tag_parameters")?.checkVisibility()) errors.push("parameters not collapsed");
  return errors;
}"""


class QuietHandler(SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def site():
    command = [Path(sys.executable).with_name("jupyter-book"), "build", ROOT, "-W", "-n", "-q", "--keep-going"]
    subprocess.run(command, check=True)
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(QuietHandler, directory=HTML)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/"
        server.shutdown()


@pytest.fixture(scope="module")
def browser():
    executable = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    assert executable, "this test needs Chromium on the path"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable, args=["--disable-background-networking"])


@pytest.fixture
def page(request, browser, site):
    """A page with a phone's viewport, unless the test is decorated with `parametrize_viewports`."""
    with browser.new_page(viewport={"width": getattr(request, "param", 390), "height": 900}) as page:
        page.script_errors = []

        def record_console_error(message):
            if message.type == "error":
                page.script_errors.append((message.text, message.location))

        page.route(re.compile(f"^(?!{re.escape(site)}|file:)"), lambda route: route.abort())
        page.on("pageerror", lambda error: page.script_errors.append(str(error)))
        page.on("console", record_console_error)
        yield page


def find_layout_errors(page):
    # Wait two frames, so that the layout and the resize observers have run.
    page.evaluate("new Promise(resolve => requestAnimationFrame(() => requestAnimationFrame(resolve)))")
    return page.evaluate(FIND_LAYOUT_ERRORS)


@parametrize_viewports
def test_every_page_renders_without_errors(page, site):
    paths = [*HTML.glob("book/*.html"), *HTML.glob("notebooks/*.html")]
    assert len(paths) == (ROOT / "_toc.yml").read_text().count("- file:") + 1
    errors_by_page = {}
    for path in paths:
        page.goto(site + path.relative_to(HTML).as_posix())
        page.wait_for_function(IS_MATH_TYPESET)
        assert page.locator("mjx-merror").count() == 0, path
        # "Sentinel" is click's placeholder for a missing default.
        assert "Sentinel" not in page.locator("article").first.inner_text(), path
        assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)"), path
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth"), path
        for link in page.evaluate("[...document.links].map(a => a.href)"):
            assert not link.startswith(site) or (HTML / unquote(urlsplit(link).path[1:])).exists(), (path, link)
        assert not page.script_errors, path
        if layout_errors := find_layout_errors(page):
            errors_by_page[path.stem] = layout_errors
    assert not errors_by_page


def test_injected_layout_errors_are_detected(page, site):
    mutations = {
        "no alternative text": "document.querySelector('article img').alt = 'plot.png'",
        "figure shrunk": "document.querySelector('article img').style.width = '1200px'",
        "clipped cell": "document.querySelector('article td p').style = 'width: 9px; overflow: hidden'",
        "column never visible": "document.querySelector('article td:last-child').style = 'min-width: 900px'",
        "no scroll hint": "document.querySelector('.scroll-hint').remove()",
        "first column not sticky": "document.querySelector('article th').style = 'position: static'",
        "parameters not collapsed": "document.querySelector('details.rerun').open = true",
    }
    page.goto(site + "notebooks/parameter_counts.html")
    page.wait_for_function(IS_MATH_TYPESET)
    for expected_error, script in mutations.items():
        assert expected_error not in str(find_layout_errors(page))
        page.evaluate(script)
        assert expected_error in str(find_layout_errors(page))


@parametrize_viewports
def test_menu_and_search(page, site):
    page.goto(site + "notebooks/index.html")
    if page.viewport_size["width"] < 900:
        page.locator(".primary-toggle:visible").first.click()
    page.locator(".bd-sidebar-primary").get_by_role("link", name="Recurrent cells").click()
    expect(page.locator("article h1").first).to_contain_text("Recurrent cells")
    page.locator(".search-button:visible, .search-button-field:visible").last.click()
    page.locator("input[type=search]:visible").fill("hierarchy")
    page.keyboard.press("Enter")
    expect(page.locator("#search-results")).to_contain_text("The problem and the data")
    assert not page.script_errors


@pytest.mark.parametrize(
    ("query", "title", "expected_snippet"),
    [
        ("PSO", "swarm", "PSO"),
        ("Matern", "Kernel ridge", "Matérn"),
        ("Jacobian", "Recurrent cells", "one k × k matrix"),
    ],
)
def test_search_snippets_show_rendered_text(page, site, query, title, expected_snippet):
    page.goto(site + f"search.html?q={query}")
    results = page.locator("#search-results")
    result = results.locator("li").filter(has=page.get_by_role("link", name=title)).first
    expect(result).to_contain_text(expected_snippet)
    assert not any(raw in results.inner_text() for raw in ("\\", "Show the code", "import "))


def test_search_excludes_collapsed_code(page, site):
    assert "draw_graph" in (HTML / "notebooks" / "recurrent.html").read_text(encoding="utf-8")
    page.goto(site + "search.html?q=draw_graph")
    expect(page.locator("#search-results")).to_contain_text("did not match")


def select_options(page, **selections):
    for name, value in selections.items():
        page.select_option(f"#explorer-form [name={name}]", str(value))


def get_explorer_state(page):
    form_values = page.evaluate("[...new FormData(document.getElementById('explorer-form')).values()]")
    return form_values, page.locator("#explorer-output").inner_html()


@pytest.mark.parametrize("from_disk", [True, False])
def test_explorer_state_survives_navigation(page, site, from_disk):
    page.goto((HTML.as_uri() + "/" if from_disk else site) + "book/explorer.html")
    initial_state = get_explorer_state(page)
    select_options(page, case="symmetric", lam=0.2, gamma=7, beta=1)
    page.check("#explorer-form [value=ffnn]")
    expect(page.get_by_role("status").filter(has_text="ε")).to_have_text("ε = 0, λ = 0.2, γ = 7, β = 1")
    selected_state = get_explorer_state(page)
    url = page.url
    assert selected_state[0] == ["symmetric", "0.2", "7", "1", "prony", "krr-g", "ffnn", "cgru"]
    assert selected_state[1] != initial_state[1]
    page.locator("article").get_by_role("link", name="the comparison").click()
    page.wait_for_url("**/comparison.html")
    page.go_back()
    assert get_explorer_state(page) == selected_state
    page.reload()
    assert get_explorer_state(page) == selected_state
    page.goto("about:blank")
    page.goto(url)
    assert get_explorer_state(page) == selected_state
    assert not page.script_errors


def test_explorer_shows_stored_errors_and_prediction_interval(page, site):
    page.goto(site + "book/explorer.html?case=symmetric&lam=0.2&gamma=7&beta=1&models=prony,krr-g")
    truth = qd.paper_data("symmetric")[1]
    row = truth.parameters.index({"epsilon": 0, "lam": 0.2, "gamma": 7, "beta": 1})
    runs = qd.load_results(ROOT / "book" / "results")
    (run,) = runs.query(
        "model == 'krr-g' and case == 'symmetric' and n_train == 450 and history == 4 and mae > 0"
    ).itertuples()
    errors = np.abs(run.result.forecast.values - truth.values)[row, 41:]
    output = page.locator("#explorer-output")
    expect(output.locator("tr", has_text="krr-g").locator("td")).to_have_text(
        ["krr-g", f"{errors.mean():.1e}", f"{run.mae:.1e}"]
    )
    points = output.locator("polyline[data-model=krr-g]").last.get_attribute("points")
    heights = [float(point.split(",")[1]) for point in points.split()]
    assert np.corrcoef(heights, np.log10(errors))[0, 1] < -0.999
    expect(output.locator("polygon[data-model=prony]")).to_have_count(2)


def test_each_model_has_a_unique_and_stable_line_style(page, site):
    def get_line_styles():
        script = (
            "lines => lines.map(l => [l.dataset.model, l.getAttribute('stroke') + l.getAttribute('stroke-dasharray')])"
        )
        return dict(page.eval_on_selector_all("#explorer-output polyline", script))

    page.goto(site + "book/explorer.html")
    initial_styles = get_line_styles()
    names = page.eval_on_selector_all("#explorer-form input", "boxes => boxes.map(box => box.value)")
    assert {*qd.PAPER_MODEL_NAMES, "prony", "direct", "last", "ffnn-tuned"} <= set(names)
    page.goto(site + f"book/explorer.html?models={','.join(names)}")
    all_styles = get_line_styles()
    assert initial_styles.items() < all_styles.items()
    assert len(set(all_styles.values())) == len(names) + 1  # and the exact curve
    assert "NaN" not in page.locator("#explorer-output").inner_html()
    assert not page.script_errors


def test_malformed_query_falls_back_to_a_stored_system(page, site):
    page.goto(site + "book/explorer.html?case=constructor&lam=0.23&gamma=x&models=<b>,cgru")
    (case, lam, gamma, beta, model), output = get_explorer_state(page)
    assert (case, lam, model) == ("asymmetric", "0.2", "cgru")
    assert f"λ = 0.2, γ = {gamma}, β = {beta}" in output
    assert "<b>" not in output
    assert not page.script_errors
