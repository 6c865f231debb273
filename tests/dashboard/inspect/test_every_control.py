"""Every key and every control of Inspect and Quasars is worked, and none may fail.

The `served` and `page` fixtures fail the test on an error in the server's log or in the page.
"""

import pytest

from fiberscope.campaigns.campaigns import create_campaign
from fiberscope.campaigns.samples import random_sample

# The controls are worked from inside the page, which is many times quicker than by pointer.
_SCRIPT = """
const UPDATE = "fiberscope:update";

// Links to the archives are pressed, but not followed.
addEventListener("click", (event) => event.target.target && event.preventDefault());

window.complaints = async () => {
    const busy = () => document.body.dataset.pending !== "0"
        || document.querySelector(".view:not([hidden]) [aria-busy=true]");
    await new Promise((done) => setTimeout(done, 5));
    while (busy()) {
        await new Promise((done) => document.addEventListener(UPDATE, done, { once: true }));
        await new Promise((done) => setTimeout(done));
    }
    const harmless = /^(None to compare|These spectra have no)|scan its batch again/;
    const texts = [...document.querySelectorAll(".problem, .empty")].map((e) => e.textContent);
    return texts.filter((text) => !harmless.test(text.trim()));
};

window.workAll = async (within, texts) => {
    // Controls that differ only in their spectrum, cluster or column are one control.
    const name = (each) => {
        const { spectrum, overlay, cluster, sort, column, row, ...data } = each.dataset;
        if (data.action === "sort") data.by = data.by.startsWith("-");
        const place = each.closest("[popover], .view, .card");
        const opens = each.getAttribute("popovertarget");
        return JSON.stringify([place.id || place.ariaLabel, each.type, each.name, opens, data]);
    };
    // A key is a click on its button. The rest leave the page or add to the workspace, and have
    // tests of their own.
    const elsewhere = `button[data-key], [type=checkbox][data-key], [type=radio], [hidden],
        [hidden] *, #opening *, #scheme-list *, [data-action=campaign], [data-close], :disabled`;
    const done = new Set(), failed = [];
    const check = async (each) => failed.push(...(await complaints()).map((c) => [name(each), c]));
    const tell = (each, ...events) =>
        events.forEach((event) => each.dispatchEvent(new Event(event, { bubbles: true })));
    // From the end, so that what a tab brings is worked before the next tab.
    const all = () => document.querySelectorAll(`${within} :is(button, select, input, textarea)`);
    const next = () => [...all()].findLast((e) => !e.matches(elsewhere) && !done.has(name(e)));
    for (let each; (each = next()); ) {
        done.add(name(each));
        if (each.options) {
            const values = [...each.options].map((option) => option.value);
            // A long list holds columns, which are all alike.
            const tried = values.length > 6 ? [values[0], values[1], values.at(-1)] : values;
            for (const value of [...tried.filter((one) => one !== each.value), each.value]) {
                each.value = value;
                tell(each, "input", "change");
                await check(each);
            }
        } else if (each.matches("button, [type=checkbox]")) {
            each.click();
            if (each.matches("[data-fold]")) each.click();
        } else {
            each.value = texts[each.name] ?? `some words ${Date.now()}`;
            tell(each, "input", "change");
            each.form?.requestSubmit();
        }
        await check(each);
    }
    return [done.size, failed];
};
"""
_KEYS = "(css) => [...document.querySelectorAll(css)].flatMap((e) => e.dataset.key.split(' '))"
_WORK = "(given) => workAll(...given)"
_TEXTS = dict.fromkeys(["kind", "spectype", "zwarn", "program", "night", "petal"], "")
_TEXTS |= {"z": "0.5", "smooth": "2", "fiber": "0-4999", "where": "snr >= 0", "row": "2"}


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


@pytest.mark.parametrize("mode", ["inspect", "quasars", "campaign", "settling"])
def test_every_key_and_control(screen, served, store, mode):
    page, link = screen.page, address(mode, screen, served, store)
    page.route("**/jpeg-cutout*", lambda route: route.fulfill())
    page.add_init_script(_SCRIPT)
    page.set_viewport_size({"width": 1024, "height": 560})  # less to paint
    screen.open(link).press("a", "s")

    # Settling differs from a campaign's queue only in its labels and its first panel.
    within = ":is(#label, .left)" if mode == "settling" else "body"
    keys = page.evaluate(_KEYS, f"{within} [data-key]")
    assert len(keys) > 20
    for key in keys:
        page.keyboard.press(f"Shift+{key}" if len(key) == 1 and key.isupper() else key)
        assert page.evaluate("complaints()") == [], key
        page.keyboard.press("Escape")

    screen.open(link).press("a", "k")
    count, failed = page.evaluate(_WORK, [within.replace("body", "main"), _TEXTS])
    assert count > 12 and failed == []
    if mode == "inspect":
        screen.press("%")
        count, failed = page.evaluate(_WORK, ["dialog", _TEXTS])
        assert count > 5 and failed == []
