"""The filter box, the table, the gallery and more-like-this, as a user works them."""

from fiberscope.campaigns.campaigns import create_campaign
from fiberscope.campaigns.samples import selection_sample
from fiberscope.selecting.similar import similar

BOX, PLACE = ".filter-box input", "Place in the queue"


def listed(screen):
    cells = screen.page.locator("#table tbody td:nth-child(2)").all_text_contents()
    return list(map(int, cells))


def test_filter_sort_and_keep(screen, served, store):
    page, workspace = screen.page, store.workspace
    tile = workspace.batches().dropna(subset="TILEID")[:1]
    rows = workspace.table(tile, where="Z > 0.3 AND SPECTYPE = 'GALAXY'")
    screen.open(served.link("inspect", tile=tile["TILEID"].item(), beside="table")).press(";")
    page.keyboard.type("z > 0.3 and specty")
    screen.press("Tab")
    page.keyboard.type("== galaxy")
    screen.press("Enter")
    assert "text needs quotes" in screen.read(".filter-box [role=alert]")
    page.keyboard.type("'galaxy'")  # over the mistake, which is selected
    screen.press("Enter")
    assert screen.text(PLACE) == f"1 of {len(rows)}"

    for ascending in (True, False):
        screen.click("S/N")
        expected = rows.sort_values("SNR", ascending=ascending)["TARGETID"].tolist()
        assert listed(screen) == expected[:50]
    screen.point("#table tbody tr:nth-child(2)")
    assert screen.targetid == expected[1]
    screen.press("j")
    assert str(expected[2]) in screen.read("#table tr[aria-current]")
    page.wait_for_url(f"**targetid={expected[2]}**")
    assert listed(screen.open(page.url)) == expected[:50]

    screen.press("+")
    page.get_by_label("Name for the selection").fill("<b>far ones")
    screen.press("Enter", "x", ";")
    page.keyboard.type("snr > 2 and @")
    screen.press("Tab", "Enter")
    assert screen.text(PLACE) == f"1 of {(rows['SNR'] > 2).sum()}"


def test_the_gallery_labels_all_but_the_exceptions_and_is_undone_as_one(screen, served, store):
    page = screen.page
    screen.open(served.link("quasars"))
    done = screen.targetid
    screen.press("a", "%", "s")  # the page's own keys are off in the gallery
    screen.click("Rest frame")
    cards = page.locator("#gallery-window .thumbnail")
    shown = list(map(int, cards.evaluate_all("(all) => all.map((each) => each.title)")))
    assert len(shown) == 48 and set(screen.labels(store)) == {done}
    for place in (3, 4, 7, 4):
        cards.nth(place).click()
    screen.click("Label the rest")
    page.select_option("#label-rest [name=verdict]", "Average")
    assert "The 45 unmarked" in screen.read("#label-rest")
    screen.click("Confirm")
    expected = dict.fromkeys(set(shown) - {shown[3], shown[7]}, "Average") | {done: "Anomaly"}
    assert {key: label.verdict for key, label in screen.labels(store).items()} == expected
    assert "49–96" in screen.read("#gallery-window strong")
    screen.press("u")
    assert "1–48" in screen.read("#gallery-window strong")
    screen.press("Escape")
    assert set(screen.labels(store)) == {done}
    screen.press("s")
    assert len(screen.labels(store)) == 2


def test_one_key_queues_what_the_command_finds(screen, served, store):
    screen.open(served.link("quasars", beside="table"))
    example = screen.targetid
    expected = similar(store.workspace, example, 50, by="quasar")["TARGETID"].tolist()
    screen.press("~")
    assert listed(screen) == expected

    screen.open(served.link("inspect", beside="table"))
    expected = similar(store.workspace, screen.targetid, 50)
    screen.press("~")
    screen.page.wait_for_url("**like=**")
    assert listed(screen.open(screen.page.url)) == expected["TARGETID"].tolist()
    assert expected["BATCH"].nunique() > 1


def test_a_blind_inspector_can_neither_sort_nor_see_by_the_score(screen, served, store):
    tile = store.workspace.batches().dropna(subset="TILEID")[:1]
    rows = store.workspace.table(tile)
    people = {"lead": "someone else", "inspectors": [screen.inspector]}
    create_campaign(store, "asking", selection_sample(rows), **people, hide_score=True)
    asked = {"tile": tile["TILEID"].item(), "beside": "table", "columns": "TARGETID`SCORE"}
    screen.open(served.link("inspect", **asked, where="not candidate", sort="-score"))
    assert listed(screen) == rows["TARGETID"].tolist()[:50]
    assert screen.text(PLACE) == f"1 of {len(rows)}"
    assert set(screen.page.locator("#table tbody td:nth-child(3)").all_text_contents()) == {""}
    screen.press("~")
    assert "campaign hides" in screen.read(".problem")
