// Page-wide keys. A key works the control that carries it in `data-key`, so that the keyboard
// and the mouse cannot come to do different things.
{
  const TYPING = "textarea, select, [contenteditable], input:not([type=checkbox], [type=range])";

  document.addEventListener("keydown", (event) => {
    // Panel's widgets are in shadow DOM, where `event.target` would be their host.
    const focused = event.composedPath()[0];
    if (focused.matches?.(TYPING)) {
      if (event.key === "Escape") focused.blur();
      return;
    }
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    if (focused.type === "range" && event.key.startsWith("Arrow")) return;
    // Caps Lock must not turn a key into its shifted action.
    const letter = /^[a-z]$/i.test(event.key);
    const key = letter ? event.key[event.shiftKey ? "toUpperCase" : "toLowerCase"]() : event.key;
    const control = document.querySelector(`[data-key~="${CSS.escape(key)}"]`);
    if (!control || (event.repeat && !("repeats" in control.dataset))) return;
    event.preventDefault();
    if (control.matches(TYPING)) control.focus();
    else control.click();
  });
}
