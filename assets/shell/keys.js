// Page-wide keys. A key works the control that carries it in `data-key`, and the help lists
// those same controls, so keyboard, mouse and help cannot come to disagree.
{
  const TEXT = "textarea, [contenteditable], input:not([type=checkbox], [type=radio], [type=range])";
  const PRESSED = "button, a, [type=checkbox], [type=radio], [type=range]";
  const help = document.getElementById("help");
  const NAMES = { ArrowLeft: "←", ArrowRight: "→", PageUp: "PgUp", PageDown: "PgDn", Space: "Space" };
  // Panel's widgets are in shadow DOM, where `event.target` would be their host.
  const origin = (event) => event.composedPath()[0];

  // Who has the keys. A text field has them while it has the focus. A list has them from when the
  // keyboard enters it until Enter or Esc. Nothing that the pointer worked keeps them, or a later
  // Enter or letter would work it again.
  let pointed = null; // the list that the pointer opened
  const isOpen = (list) => list.matches(":is(:open)"); // :is forgives a browser that lacks :open
  const leave = (field) => {
    field.blur();
    if (!field.form?.matches("[popover]")) field.closest("[popover]")?.hidePopover();
  };
  document.addEventListener("pointerdown", ({ target }) => {
    pointed = target.closest("select") ?? target.closest("label")?.querySelector("select");
  }, true);
  document.addEventListener("focusout", ({ target }) => {
    if (target === pointed && document.hasFocus()) pointed = null;
  });
  document.addEventListener("change", ({ target }) => target === pointed && target.blur());
  document.addEventListener("click", (event) => {
    // A click from the keyboard counts no presses; nor does the one that a label passes on.
    const pointer = event.detail > 0 || !document.activeElement.matches(":focus-visible");
    if (pointer && document.activeElement.matches(PRESSED)) document.activeElement.blur();
  }, true);
  // An open list swallows the press that closes it, and lets only the release through.
  document.addEventListener("keyup", ({ key, target }) => {
    if (["Enter", "Escape"].includes(key) && target.matches("select") && !isOpen(target)) leave(target);
  });

  const isTyping = (focused) =>
    focused.matches(TEXT) || (focused.matches("select") && (focused !== pointed || isOpen(focused)));

  document.addEventListener("keydown", (event) => {
    const focused = origin(event);
    if (isTyping(focused)) {
      const done = event.key === "Escape" || (event.key === "Enter" && focused.matches("select"));
      if (!done || isOpen(focused)) return;
      if (event.key === "Enter") event.preventDefault();
      return leave(focused);
    }
    // AltGr, which some layouts need for brackets, is reported as Ctrl with Alt.
    const modified = event.ctrlKey || event.metaKey || event.altKey;
    if (!event.key || (modified && !event.getModifierState("AltGraph"))) return;
    // A held Enter would press the focused button again and again.
    if (event.repeat && event.key === "Enter" && focused.matches("button:not([data-repeats])")) {
      return event.preventDefault();
    }
    // Space and the arrows belong to a control that the keyboard has reached.
    const reached = focused.matches(PRESSED) && focused.matches(":focus-visible");
    if (reached && (event.key === " " || (event.key.startsWith("Arrow") && focused.matches("input")))) return;
    // Caps Lock must not turn a key into its shifted action.
    const letter = /^[a-z]$/i.test(event.key);
    const key = letter ? event.key[event.shiftKey ? "toUpperCase" : "toLowerCase"]() : event.key;
    if (help.matches(":popover-open") && key !== "?") return;
    const control = controlOf(key === " " ? "Space" : key);
    if (!control) return;
    event.preventDefault();
    if (!event.repeat || "repeats" in control.dataset) work(control);
  });

  // The user's own classes may take a key from the page.
  const controlOf = (key) => {
    const carrier = `[data-key~="${CSS.escape(key)}"]`;
    return document.querySelector(`[data-first] ${carrier}`) ?? document.querySelector(carrier);
  };

  const work = (control) => {
    for (const menu of document.querySelectorAll(":popover-open")) {
      if (!menu.contains(control) && menu !== control.popoverTargetElement) menu.hidePopover();
    }
    document.activeElement.blur();
    const field = control.matches(`select, ${TEXT}`);
    if (field || control.popoverTargetElement) fiberscope.reveal?.(control);
    if (!field) return control.click();
    const menu = control.closest("[popover]:not(:popover-open)");
    if (menu) document.querySelector(`[popovertarget="${menu.id}"]`).click();
    control.focus();
    // A number is typed afresh; words are added to.
    if (control.inputMode === "decimal") control.select();
    else control.setSelectionRange?.(control.value.length, control.value.length);
  };

  const element = (tag, ...contents) => {
    const made = document.createElement(tag);
    made.append(...contents);
    return made;
  };
  const cap = (key) => element("kbd", NAMES[key] ?? (/^[A-Z]$/.test(key) ? `⇧${key}` : key.toUpperCase()));

  help.addEventListener("beforetoggle", () => {
    const lists = new Map(["Label", "Move"].map((heading) => [heading, element("dl")]));
    for (const control of document.querySelectorAll("main [data-key], header [data-key]")) {
      const heading = control.closest("[data-keys]").dataset.keys;
      if (!lists.has(heading)) lists.set(heading, element("dl"));
      const meaning = control.title || control.ariaLabel || control.closest("label, button").textContent;
      const keys = control.dataset.key.split(" ").filter((key) => controlOf(key) === control).map(cap);
      if (keys.length) lists.get(heading).append(element("dt", ...keys), element("dd", meaning));
    }
    const sections = [...lists]
      .filter(([, list]) => list.children.length)
      .map(([name, list]) => element("section", element("h2", name), list));
    help.querySelector(".columns").replaceChildren(...sections);
  });
}
