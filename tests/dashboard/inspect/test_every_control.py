"""Every key and every control of Inspect and Quasars is worked, and none may fail.

The `served` and `page` fixtures fail the test on an error in the server's log or in the page.
"""

import pytest

from fiberscope.campaigns.campaigns import create_campaign
from fiberscope.campaigns.samples import random_sample

_CONTROLS = "main :is(button, select, input, textarea), header :is([data-key], #theme)"
# Controls that differ only in their spectrum are one control.
_NEXT = """([css, done]) => {
    const name = (each) => {
        const { spectrum, overlay, cluster, enlarge, ...data } = each.dataset;
        const box = each.matches("[type=radio], [type=checkbox]") && each.value;
        const place = each.closest(".view, .card, header");
        const opens = each.getAttribute("popovertarget");
        return JSON.stringify([place.id || place.ariaLabel, each.name, box, opens, data]);
    };
    const control = [...document.querySelectorAll(css)]
        .filter((each) => !each.matches(":disabled") && !each.closest("[hidden]"))
        .find((each) => !done.includes(name(each)));
    return control && { name: name(control), control, menu: control.closest("[popover]")?.id };
}"""
_KEYS = "[...document.querySelectorAll('[data-key]')].flatMap((e) => e.dataset.key.split(' '))"
_TEXTS = dict.fromkeys(["kind", "spectype", "zwarn", "program", "night", "petal", "goto"], "")
_TEXTS |= {"z": "0.5", "fiber": "0-4999"}


def address(mode, screen, served, store):
    if mode in ("inspect", "quasars"):
        return served.link(mode)
    sample, me = random_sample(store.workspace, 14, seed=3), screen.inspector
    create_campaign(store, mode, sample, lead=me, inspectors=[me, "rival"], hide_score=True)
    if mode == "campaign":
        return served.link("inspect", campaign=mode)
    for observation in sample.strata:
        store.add(observation, "Anomaly", inspector=me, campaign=mode)
        store.add(observation, "Average", inspector="rival", campaign=mode)
    return served.link("inspect", campaign=mode, conflicts=1)


def assert_sound(screen, deed):
    complaints = screen.settle().page.locator(".problem, .empty").all_inner_texts()
    harmless = "None to compare", "These spectra have no"
    assert not [text for text in complaints if not text.startswith(harmless)], deed


@pytest.mark.parametrize("mode", ["inspect", "quasars", "campaign", "settling"])
def test_every_key_and_control(screen, served, store, mode):
    page, link = screen.page, address(mode, screen, served, store)
    page.route("**/jpeg-cutout*", lambda route: route.fulfill())
    # Links to the archives are pressed, but not followed.
    page.add_init_script("addEventListener('click', (e) => e.target.target && e.preventDefault())")
    screen.open(link).press("a", "s")

    keys = page.evaluate(_KEYS)
    assert len(keys) > 50
    for key in keys:
        page.keyboard.press(f"Shift+{key}" if len(key) == 1 and key.isupper() else key)
        page.keyboard.press("Escape")
        assert_sound(screen, key)

    screen.open(link).press("a")
    done = []
    while (found := page.evaluate_handle(_NEXT, [_CONTROLS, done])).json_value():
        about, control = found.json_value(), found.get_property("control").as_element()
        done.append(about["name"])
        if about["menu"] and not control.is_visible():
            page.click(f"[popovertarget={about['menu']}]")
        work(screen, control)
        assert_sound(screen, about["name"])
    assert len(done) > 50


def work(screen, control):
    page = screen.page
    kind, name, action = control.evaluate("(c) => [c.type, c.name, c.dataset.action ?? c.id]")
    if kind == "select-one":
        values = control.evaluate("(c) => [...c.options].map((o) => o.value).concat(c.value)")
        for value in values[:-2][:5] + values[-2:]:  # long lists hold columns, all alike
            control.select_option(value)
            assert_sound(screen, f"{name} {value}")
    elif kind == "file" or control.evaluate("(c) => Boolean(c.closest('.fields'))"):
        pass  # these change the workspace, and have tests of their own
    elif kind == "range":
        control.fill("2")
    elif kind in ("text", "textarea"):
        control.fill(_TEXTS.get(name, "some words"))
        control.press("Enter")
    elif action.startswith("export_") or action == "export":
        with page.expect_download():
            control.click()
    elif action in ("campaign", "theme", "scheme"):
        here = page.url
        with page.expect_navigation():
            control.click()
        screen.open(here)
    else:
        control.click()
        if control.evaluate("(c) => c.matches('[data-fold], [data-whole-window]')"):
            control.click()
    page.keyboard.press("Escape")
