"""The page in a real browser."""

import re

import openpyxl
import pytest
from playwright.sync_api import expect

import slopewise as sw

expect.set_options(timeout=30_000)


def equation_is(page, fit):
    expect(page.locator("#equation")).to_have_text(fit.equation)
    settled(page)


def settled(page):
    expect(page.locator("#result")).to_have_attribute("aria-busy", "false")


def enter(page, control, text):
    page.fill(control, text)
    page.press(control, "Enter")


def click_point(page, trace, index):
    box = page.locator("#plot .subplot.xy .trace").nth(trace).locator(".point").nth(index).bounding_box()
    page.mouse.move(*(at := (box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)))
    expect(page.locator("#plot .hovertext")).to_contain_text("row")
    page.mouse.click(*at)


def last_trace(page, plot):
    return page.evaluate("id => { const {x, y} = document.getElementById(id).data.at(-1); return [x, y] }", plot)


@pytest.fixture
def example(page):
    page.get_by_role("button", name="Open the example").click()
    expect(page.locator("#shown")).to_be_visible()
    equation_is(page, sw.fit(sw.example()))
    return page


def test_an_uploaded_file_is_fitted_at_once_and_its_columns_can_be_picked(page, tmp_path):
    (path := tmp_path / "run.csv").write_text("Run 4\n\nt;a;b\n1;2,1;9\n2;3,9;7,5\n3;6,2;5\n4;7,7;3,2\n")
    page.set_input_files("#file", path)
    equation_is(page, sw.fit(path, x="t", y="a"))
    page.select_option("#y", "b")
    equation_is(page, sw.fit(path, x="t", y="b"))
    page.select_option("#x", "b")
    equation_is(page, sw.fit(path, x="b", y="t"))
    page.select_option("#model", "linear")
    page.locator("#xs").get_by_label("a").check()
    equation_is(page, sw.fit(path, "linear", x=["a", "b"], y="t"))

    drop = """text => {
        const dataTransfer = new DataTransfer();
        dataTransfer.items.add(new File([text], "dropped.csv"));
        document.body.dispatchEvent(new DragEvent("drop", {dataTransfer, bubbles: true}));
    }"""
    page.evaluate(drop, sw.example().read_text())
    equation_is(page, sw.fit(sw.example()))


def test_pasted_cells_are_fitted_and_hostile_names_stay_text(page):
    names = ['<img src=x onerror="window.ran=1">', r"<b>=1+1 $\bad{$ &lt;</b>"]
    page.evaluate(
        "text => navigator.clipboard.writeText(text)", "\t".join(names) + "\n1\t2.1\n2\t3.9\n3\t6.2\n4\t7.7\n"
    )
    page.focus("#pasted")
    page.keyboard.press("ControlOrMeta+V")
    equation_is(page, sw.fit({names[0]: [1, 2, 3, 4], names[1]: [2.1, 3.9, 6.2, 7.7]}))
    expect(page.locator("#x option")).to_have_text(names)
    expect(page.locator("#plot .xtitle")).to_have_text(names[0])
    expect(page.locator("#plot .ytitle")).to_have_text(names[1])
    page.select_option("#trust", "sigma")
    enter(page, "#stated", "missing")
    expect(page.get_by_role("alert")).to_contain_text(names[0])
    assert page.locator("#workspace img").count() == 0
    assert page.evaluate("window.ran") is None


def test_a_model_is_picked_or_typed_and_its_error_stands_beside_it(example):
    page = example
    page.select_option("#model", "origin")
    equation_is(page, origin := sw.fit(sw.example(), "origin"))
    expect(page.locator("#summary")).to_contain_text("283.5 ± 11.2")
    enter(page, "#formula", "heat = a*mass^")
    expect(page.locator("#formula + .error")).to_contain_text("missing here")
    expect(page.locator("#stale")).to_be_visible()
    equation_is(page, origin)
    page.fill("#formula", "heat = a*mass^b")
    equation_is(page, power := sw.fit(sw.example(), "heat = a*mass^b"))
    expect(page.get_by_role("alert")).to_have_count(0)
    enter(page, "#predict", "4; 12")
    enter(page, "#invert", "much")
    expect(page.locator("#invert + .error")).to_contain_text("not a number")
    expect(page.locator("#answers")).to_contain_text(f"{power.predict(4):.0f} ±")
    expect(page.locator("#answers")).to_contain_text("extrapolation")
    enter(page, "#invert", "900")
    expect(page.locator("#answers")).to_contain_text(f"{power.invert(900).value:.3f} ±")


def test_a_clicked_point_is_left_out_until_it_is_put_back(example):
    page, without = example, sw.fit(sw.example(), exclude=[18])
    click_point(page, 0, 16)
    equation_is(page, without)
    expect(page.locator("#command")).to_contain_text("--exclude 18")
    expect(page.locator("#plot .subplot.xy .trace").nth(1).locator(".point")).to_have_css("fill", "none")
    page.get_by_role("button", name="Put back row 18").press("Enter")
    equation_is(page, sw.fit(sw.example()))
    enter(page, "#exclude", "18")
    equation_is(page, without)
    page.wait_for_timeout(400)  # or it would count as a double click
    click_point(page, 1, 0)
    equation_is(page, sw.fit(sw.example()))


def test_models_are_compared_by_keyboard_in_a_narrow_window(example):
    page = example
    page.set_viewport_size({"width": 380, "height": 800})
    page.get_by_role("tab", name="Fit").press("ArrowRight")
    expect(page.locator("#summary td:first-child")).to_have_text(sw.compare(sw.example()).table["model"].to_list())
    settled(page)
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    page.get_by_role("button", name="poly2").press("Enter")
    equation_is(page, sw.fit(sw.example(), "poly2"))


def test_every_view_keeps_the_rows_the_loss_and_the_fixed_values(example):
    page, options = example, {"exclude": [18], "fixed": {"intercept": 50}}
    enter(page, "#exclude", "18")
    page.get_by_text("Start, fix or bound").click()
    enter(page, "[aria-label='fixed of intercept']", "50")
    equation_is(page, sw.fit(sw.example(), **options))
    page.get_by_role("tab", name="Descent").click()
    expect(page.locator("#command")).to_contain_text(re.compile("descend .*--exclude 18 --fixed intercept=50"))
    page.check("#huber")
    expect(page.locator("#controls")).to_contain_text("descend cannot take loss")
    page.get_by_role("tab", name="Compare").click()
    equation_is(page, sw.compare(sw.example(), loss="huber", **options).best)
    page.get_by_role("button", name="line", exact=True).click()
    expect(page.locator("#command")).to_contain_text("slopewise fit")
    equation_is(page, sw.fit(sw.example(), loss="huber", **options))


def test_descent_plays_steps_and_diverges(example):
    page = example
    page.get_by_role("tab", name="Descent").click()
    expect(page.locator("#rate-hint")).to_contain_text("0.058379")
    enter(page, "#rate", "0.01")
    expect(page.locator("#command")).to_contain_text("--rate 0.01")
    settled(page)
    page.click("#map", position={"x": 120, "y": 60})
    expect(page.locator("#command")).to_contain_text("--start")
    start = {name: float(page.get_by_label(f"start of {name}").last.input_value()) for name in ("slope", "intercept")}
    assert start["slope"] < 285 < start["intercept"]
    descent = sw.descend(sw.example(), rate=0.01, start=start, steps=200)
    expect(page.locator("#position")).to_have_text(re.compile(r"Step ([2-9]|\d\d) of 200"))
    page.get_by_role("button", name="Pause").click()
    page.locator("#scrub").fill("4")
    page.get_by_role("button", name="Step on").click()
    expect(page.locator("#position")).to_contain_text("Step 5 of 200")
    x, y = last_trace(page, "curve")
    assert y == pytest.approx(descent.curve_at(5, x))
    assert [each[0] for each in last_trace(page, "map")] == pytest.approx(descent.path[5])

    enter(page, "#rate", "0.1")
    expect(page.locator("#warnings")).to_contain_text("diverged at rate 0.1: each step overshoots")
    settled(page)
    page.locator("#scrub").press("End")
    assert last_trace(page, "history")[1][0] > 1000 * descent.costs[0]


def test_exports_download_and_the_command_copies(example, tmp_path):
    page = example
    enter(page, "#exclude", "5")
    equation_is(page, fit := sw.fit(sw.example(), exclude=[5]))
    for label, name in (("Saved result", "enthalpy-fit.json"), ("Workbook", "enthalpy-fit.xlsx")):
        with page.expect_download() as download:
            page.get_by_role("button", name=label).click()
        assert download.value.suggested_filename == name
        download.value.save_as(tmp_path / name)
    assert sw.load(tmp_path / "enthalpy-fit.json").band(4) == fit.band(4)
    assert openpyxl.load_workbook(tmp_path / "enthalpy-fit.xlsx")["Data"].max_row == 19
    page.get_by_role("button", name="Copy the command").click()
    expect(page.get_by_role("button", name="Copy the command")).to_have_text("Copied")
    assert page.evaluate("navigator.clipboard.readText()").endswith("-y 'heat (J)' --exclude 5")


def test_a_zero_dose_is_drawn_at_a_break(page, tmp_path):
    rows = zip((0, 0.01, 0.1, 1, 10, 100, 1000), (1, 2, 9, 48, 92, 98, 101), strict=True)
    (path := tmp_path / "doses.csv").write_text("dose,effect\n" + "".join(f"{x},{y}\n" for x, y in rows))
    page.set_input_files("#file", path)
    equation_is(page, sw.fit(path))
    page.select_option("#model", "dose_response")
    equation_is(page, sw.fit(path, "dose_response"))
    assert page.locator("#plot .xtick").all_text_contents()[:3] == ["0", "//", "0.01"]
