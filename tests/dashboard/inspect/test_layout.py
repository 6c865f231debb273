"""The screens fit a laptop, and nothing on them is cut or overprinted."""

import pytest
from playwright.sync_api import expect


def resize(screen, width, height):
    screen.page.set_viewport_size({"width": width, "height": height})
    return screen.settle().settle()


def plot_height(screen):
    """Inside the axes."""
    return screen.settle().on_plot("spectrum", "plot.frame.bbox.height")


@pytest.mark.parametrize("name", ["inspect", "quasars"])
def test_the_spectrum_gets_the_room_and_nothing_is_cut(screen, served, name):
    screen.page.set_viewport_size({"width": 1366, "height": 650})
    page = screen.open(served.link(name)).page
    for _ in range(4):
        assert plot_height(screen) >= 340
        screen.press("a")
    screen.press("d", "t")
    page.keyboard.insert_text("gravitational lens, merger, satellite trail")
    screen.press("Enter", "c")
    page.keyboard.insert_text("A broad bump that no line explains. " * 5)
    screen.press("Enter", "4")
    for size in ((1024, 650), (1366, 650), (1920, 1000)):
        assert resize(screen, *size).flaws() == []


def test_many_classes_leave_room_for_the_comment(screen, served):
    screen.page.set_viewport_size({"width": 1366, "height": 650})
    screen.open(served.link("inspect", scheme="redshift")).press("3")
    assert plot_height(screen) >= 340
    for width in (1024, 1366):
        assert resize(screen, width, 650).flaws() == []
        *_, wide, high = screen.box("[name=comment]")
        assert wide >= 220 and high <= 30


def test_tips_show_once_panels_fold_and_space_gives_the_whole_window(screen, served, store):
    screen.page.set_viewport_size({"width": 1366, "height": 650})
    page = screen.open(served.link("inspect")).page
    tips = page.get_by_label("Three things to know")
    expect(tips).to_be_visible()
    assert page.evaluate("document.activeElement === document.body")
    screen.press("a")
    assert len(screen.labels(store)) == 1
    expect(tips).to_be_hidden()

    usual = plot_height(screen)
    screen.click("Most similar", "tab")
    expect(page.get_by_role("list", name="Most similar")).to_be_visible()
    screen.press("Space")
    assert screen.box("#spectrum")[2] > 1300 and plot_height(screen) > usual + 60
    expect(page.locator("#targetid")).to_be_in_viewport()
    expect(page.get_by_label("Comment")).to_be_in_viewport()
    screen.press("Escape")

    screen.click("Fold the map")
    page.reload()
    expect(screen.settle().page.get_by_role("img", name="Map")).to_be_hidden()
    expect(tips).to_be_hidden()
    screen.press("Shift+T")  # a key unfolds what it works
    expect(page.get_by_label("Colour by")).to_be_focused()
    expect(page.get_by_text("Drawing the map")).to_have_count(0)


def test_names_on_the_spectrum_keep_apart_and_more_appear_in_a_zoom(screen, served):
    screen.page.set_viewport_size({"width": 1024, "height": 650})
    screen.open(served.link("quasars", layers="emission,absorption,minor,absorbers"))

    def written():
        return screen.settle().on_plot(
            "spectrum",
            """(() => {
                const names = plot.model.document.get_model_by_name("names").data;
                const ruler = new OffscreenCanvas(1, 1).getContext("2d");
                ruler.font = `11px ${getComputedStyle(document.body).fontFamily}`;
                return names.text.map((text, i) => [
                    i,
                    plot.frame.x_scale.compute(names.wave[i]) + names.x_offset[i],
                    (1 - names.height[i]) * plot.frame.bbox.height + names.y_offset[i],
                    ruler.measureText(text).width / 2,
                ]).filter(([i]) => names.alpha[i]);
            })()""",
        )

    whole = written()
    assert len(whole) > 10
    for i, x, y, half in whole:
        assert [j for j, a, b, c in whole if abs(a - x) < c + half and abs(b - y) < 10] == [i]
    screen.on_plot("spectrum", "plot.model.x_range.setv({ start: 4400, end: 5600 })")
    assert {i for i, *_ in written()} - {i for i, *_ in whole}
