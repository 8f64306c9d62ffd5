import pytest

from tests.rig import browser

pytestmark = pytest.mark.slow

INSPECT = """
const column = (details, at) => [...details.querySelectorAll(".sites tbody tr")].map(row => row.cells[at].textContent);
const width = selector => [...document.querySelectorAll(selector)].map(each => each.getBoundingClientRect().width);
const [first, second] = document.querySelectorAll("details");
const found = {byChange: column(first, 1), changes: column(first, 6), closed: column(second, 1)};
[...first.querySelectorAll(".sites button")].find(button => button.textContent === "Order").click();
found.byOrder = column(first, 1);
document.querySelector("a[href='#case-1']").click();
await new Promise(done => setTimeout(done, 100));
return {
  ...found, opened: column(second, 1).length, paper: getComputedStyle(document.body).backgroundColor,
  images: document.images.length, levels: width("body > .stacks .stack i"), intervals: width(".interval").length,
  dots: first.querySelectorAll(".dots circle").length, heat: first.querySelector("polyline").points.length,
  overflows: document.documentElement.scrollWidth > innerWidth,
};
"""


@pytest.mark.parametrize(
    ("flags", "paper"),
    [
        (["--window-size=1200,900"], "rgb(255, 255, 255)"),
        (["--window-size=500,900", "--force-dark-mode"], "rgb(13, 17, 23)"),
    ],
    ids=["light and wide", "dark and narrow"],
)
def test_the_page_draws_its_charts_and_sorts_its_operators_with_no_network(reported, hostile, tmp_path, flags, paper):
    page = browser.evaluate(reported.page_file, INSPECT, tmp_path, *flags)
    assert (page["byChange"][0], page["changes"][0], page["images"]) == (hostile, "+1 ms", 0)
    assert page["byOrder"] == ["Convolution (NHWC, F32) IGEMM", hostile, "Add (ND)"]
    assert (page["closed"], page["opened"]) == ([], 2)
    assert (page["paper"], page["overflows"]) == (paper, False)
    assert (page["intervals"], page["dots"], page["heat"]) == (2, 60, 7)
    neon, sme2 = page["levels"][:2], page["levels"][2:]
    assert sum(sme2) == pytest.approx(2 * sum(neon), abs=3)


ZOOM = """
const chart = document.querySelector(".modules");
const boxes = () => Object.fromEntries([...chart.querySelectorAll(".boxes button")].map(
  box => [box.textContent, Math.round(parseFloat(box.style.width))]
));
const whole = boxes();
[...chart.querySelectorAll(".boxes button")].find(box => box.textContent.startsWith("norm")).click();
return {whole, zoomed: boxes(), readout: chart.querySelector(".readout").textContent, images: document.images.length};
"""


def test_the_chart_of_modules_shows_the_change_and_zooms(reported, hostile, tmp_path):
    page = browser.evaluate(reported.page_file, ZOOM, tmp_path)
    assert (page["whole"]["all +1 ms"], page["whole"]["norm +1 ms"]) == (100, 50)
    assert page["zoomed"] == {"norm +1 ms": 100, f"{hostile} +1 ms": 100}
    assert (page["readout"], page["images"]) == ("norm: 0 ns → 1 ms (+1 ms), 1 call", 0)
