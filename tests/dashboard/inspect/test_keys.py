"""Keys, focus and notes, in Chromium and in Firefox."""

import numpy as np

from fiberscope.labels.label import Label

VERDICTS = {"a": "Anomaly", "s": "Average", "d": "Unsure"}


def test_a_key_labels_the_spectrum_on_screen_however_fast(either, served, store):
    screen = either.open(served.link("inspect", tile=1000, show="all"))
    screen.page.evaluate(
        """() => {
            window.presses = [];
            const shown = () => document.getElementById("targetid").textContent;
            addEventListener("keydown", ({ key }) => presses.push([shown(), key]), true);
        }"""
    )
    rng = np.random.default_rng(0)
    for key in rng.choice(list("asd"), 30):
        screen.page.keyboard.press(key)
        screen.page.wait_for_timeout(int(rng.choice([0, 0, 5, 40, 250])))
    screen.settle()
    meant = {int(shown): VERDICTS[key] for shown, key in screen.page.evaluate("presses")}
    saved = {targetid: label.verdict for targetid, label in screen.labels(store).items()}
    assert saved == meant
    # A press that came too early did not push the queue past a spectrum unseen.
    assert screen.text("Place in the queue").startswith(f"{len(saved) + 1} of")


def test_a_list_has_the_keys_only_while_it_is_being_worked(either, served, store):
    screen = either.open(served.link("inspect", tile=1000, show="all"))
    first, keyboard = screen.targetid, screen.page.keyboard
    screen.press("y")
    keyboard.type("galaxy", delay=300)
    screen.press("Enter")
    assert screen.labels(store) == {first: Label(spectype="GALAXY")}

    screen.press("Shift+T")
    keyboard.type("reds", delay=300)
    screen.press("Enter", "a")
    second = screen.targetid
    screen.point("[name=spectype]")
    screen.press("Escape", "s")
    third = screen.targetid
    screen.point("[name=spectype]")
    screen.point("[name=spectype]")  # closes it, and tells the page nothing
    screen.press("d")
    assert screen.labels(store) == {
        first: Label("Anomaly", spectype="GALAXY"),
        second: Label("Average"),
        third: Label("Unsure"),
    }


def test_enter_and_space_repeat_no_click_and_a_number_is_typed_afresh(either, served, store):
    screen = either.open(served.link("inspect", tile=1000, show="all"))
    first = screen.targetid
    screen.point("[data-verdict=Average]")
    second = screen.targetid
    screen.press("Enter", "q", "Enter")
    screen.point("[value=BAL]")
    screen.press("Space", "Space", "Enter")
    noted = {first: Label("Average"), second: Label(tags=("BAL", "arm_step"))}
    assert screen.labels(store) == noted

    screen.press("a")
    screen.point("[data-action=undo]")
    screen.press("Enter")
    assert (screen.targetid, screen.labels(store)) == (second, noted)

    # A button reached by Tab keeps the focus, until another key shows that it was left.
    screen.press("t", *["Shift+Tab"] * (len(screen.read(".tags").split("\n")) + 1), "Enter")
    third = screen.targetid
    screen.press("l", "Enter")
    assert screen.labels(store)[second].verdict == "Unsure"
    assert screen.labels(store)[third] == Label(tags=("DLA",))

    screen.press("z")
    screen.page.keyboard.type("2.28")
    screen.press("Enter", "z", "3", "Enter")
    assert screen.read("#trial-z", "value") == "3.0000"
    screen.press("Shift+Z", "v", "2", "Enter")
    assert screen.labels(store)[third] == Label(tags=("DLA",), z=2)


def test_notes_go_with_their_spectrum_and_undo_says_what_it_takes_back(either, served, store):
    screen = either.open(served.link("inspect", tile=1001, show="all"))
    first, comment = screen.targetid, "sad <img src=x onerror=alert(1)> & =1+1"
    screen.press("q", "b", "3")
    for key, text in (("v", "1,25"), ("t", "lens, merger"), ("c", comment)):
        screen.press(key)
        screen.page.keyboard.type(text)  # some hold a, s and d
        screen.press("Escape" if key == "v" else "Enter")
    screen.press("a")
    second = screen.targetid
    full = Label("Anomaly", ("BAL", "arm_step", "lens", "merger"), comment, 1.25, None, 3)
    assert screen.labels(store) == {first: full}
    assert screen.read("[name=comment]", "value") == screen.read("[name=own_tags]", "value") == ""

    screen.press("l", "l")  # leaves no empty label behind
    assert screen.labels(store) == {first: full}
    screen.press("k", "c")
    screen.page.keyboard.type(" and more", delay=90)
    screen.press("Enter", "u")
    assert screen.text("Last saved") == f"Undid the comment on {first}"
    assert (screen.read("[name=comment]", "value"), screen.labels(store)) == (
        comment,
        {first: full},
    )

    height = screen.box("[name=comment]")[3]
    screen.press("c", "Shift+Enter", "x", "Shift+Enter", "x")
    assert screen.box("[name=comment]")[3] > height + 30  # it grows to be read
    screen.press("Enter", "u", "j", "v")
    screen.page.keyboard.type("25", delay=600)  # its 2 is saved on the way
    screen.press("Escape", "a", "j")
    assert "z must be a number" in screen.text("Notes")
    assert (screen.targetid, screen.labels(store)) == (second, {first: full})


def test_a_held_enter_a_double_click_and_a_tab_give_no_unmeant_verdict(screen, served, store):
    page = screen.open(served.link("inspect", tile=1000, show="all")).page
    page.locator("[data-verdict=Average]").focus()
    for _ in range(4):
        page.keyboard.down("Enter")  # again without a release is a repeat
        screen.settle()
    page.keyboard.up("Enter")
    screen.await_twin()
    page.locator("[data-verdict=Anomaly]").dblclick(delay=60)
    screen.settle().press("t")
    for _ in range(3):
        page.keyboard.press("Tab")
        page.keyboard.type("sad")
    screen.settle()
    verdicts = [label.verdict for label in screen.labels(store).values() if label.verdict]
    assert verdicts == ["Average", "Anomaly"]
