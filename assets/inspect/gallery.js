// The gallery. Marks live in the page, which tells Python exactly which spectra were on it.
if (document.getElementById("gallery-window")) {
  const gallery = document.getElementById("gallery-window");
  const marks = new Set();
  const cards = () => [...gallery.querySelectorAll(".thumbnail:enabled")];
  const spectra = (marked) => cards().map((card) => card.dataset.spectrum).filter((each) => marks.has(each) === marked);
  let size = new URLSearchParams(location.search).get("gallery");

  const showMarks = () => {
    for (const card of cards()) card.ariaPressed = marks.has(card.dataset.spectrum);
    const form = gallery.querySelector("form");
    if (!form) return;
    form.unmarked.value = spectra(false).length;
    form.marked.value = spectra(true).length;
  };

  const open = () => {
    gallery.showModal();
    gallery.focus();
  };
  if (size) open();

  document.addEventListener("click", ({ target }) => {
    if (target.closest("[data-gallery]")) {
      target.closest("[popover]")?.hidePopover();
      fiberscope.send("gallery", { size: size ?? "48" });
      open();
    } else if (target.closest("#gallery-window [data-close]")) gallery.close();
    const spectrum = target.closest("#gallery-window .thumbnail")?.dataset.spectrum;
    if (spectrum && !marks.delete(spectrum)) marks.add(spectrum);
    if (spectrum) showMarks();
  });

  gallery.addEventListener("change", ({ target }) => target.name === "gallery" && (size = target.value));
  gallery.addEventListener("close", () => fiberscope.send("set", { gallery: "" }));

  gallery.addEventListener("submit", (event) => {
    event.preventDefault();
    const form = event.target;
    if (gallery.querySelector("[aria-busy=true]")) return; // the page on screen is about to change
    const verdicts = spectra(false).map((each) => [each, form.verdict.value]);
    if (form.exception.value) verdicts.push(...spectra(true).map((each) => [each, form.exception.value]));
    fiberscope.send("label_seen", { verdicts });
    form.hidePopover();
  });

  // The page's keys would label the spectrum that the gallery covers.
  const KEYS = { PageUp: "[data-by='-1']", PageDown: "[data-by='1']", u: "[data-action=undo]" };
  addEventListener("keydown", (event) => {
    if (!gallery.open) return;
    event.stopImmediatePropagation();
    const plain = !event.target.matches("select") && !(event.ctrlKey || event.metaKey || event.repeat);
    if (plain && KEYS[event.key]) gallery.querySelector(KEYS[event.key])?.click();
  }, true);

  document.addEventListener("fiberscope:update", () => gallery.open && showMarks());
}
