// Page-wide keys. A key works the control that carries it in `data-key`, and the help lists
// those same controls, so keyboard, mouse and help cannot come to disagree.
{
  const TYPING = "textarea, select, [contenteditable], input:not([type=checkbox], [type=radio], [type=range])";
  const help = document.getElementById("help");
  const NAMES = { ArrowLeft: "←", ArrowRight: "→", PageUp: "PgUp", PageDown: "PgDn" };

  document.addEventListener("keydown", (event) => {
    // Panel's widgets are in shadow DOM, where `event.target` would be their host.
    const focused = event.composedPath()[0];
    if (focused.matches?.(TYPING)) {
      if (event.key === "Escape") focused.blur();
      return;
    }
    // AltGr, which some layouts need for brackets, is reported as Ctrl with Alt.
    const modified = event.ctrlKey || event.metaKey || event.altKey;
    if (!event.key || (modified && !event.getModifierState("AltGraph"))) return;
    // Caps Lock must not turn a key into its shifted action.
    const letter = /^[a-z]$/i.test(event.key);
    const key = letter ? event.key[event.shiftKey ? "toUpperCase" : "toLowerCase"]() : event.key;
    if (help.matches(":popover-open") && key !== "?") return;
    const control = document.querySelector(`[data-key~="${CSS.escape(key)}"]`);
    if (!control || (event.repeat && !("repeats" in control.dataset))) return;
    event.preventDefault();
    if (control.matches(TYPING)) control.focus();
    else control.click();
  });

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
      const keys = control.dataset.key.split(" ").map(cap);
      lists.get(heading).append(element("dt", ...keys), element("dd", meaning));
    }
    const sections = [...lists]
      .filter(([, list]) => list.children.length)
      .map(([name, list]) => element("section", element("h2", name), list));
    help.querySelector(".columns").replaceChildren(...sections);
  });
}
