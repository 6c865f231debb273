// Panels that fold, the whole window for the spectrum, and a first visit's tips. This is the
// browser's own business: it remembers the folds, and the server draws the same either way.
{
  const screen = document.querySelector(".navigator");
  const chosen = JSON.parse(localStorage.fiberscopeFolds ?? "{}");
  const short = matchMedia("(max-height: 799px)");
  const usual = (area) => short.matches && ["beside", "tally"].includes(area);

  const fold = (card, folded) => {
    card.classList.toggle("folded", folded);
    card.querySelector("[data-fold]").ariaExpanded = !folded;
  };
  const foldAll = () => {
    for (const button of screen.querySelectorAll("[data-fold]")) {
      const card = button.closest(".card");
      fold(card, chosen[card.dataset.area] ?? usual(card.dataset.area));
    }
  };
  foldAll();
  short.addEventListener("change", foldAll);

  const wholeWindow = (on) => document.body.classList.toggle("whole-window", on);

  // For a key whose control is out of sight.
  fiberscope.reveal = (control) => {
    const card = control.closest(".card");
    if (!card?.querySelector("[data-fold]") && card) return;
    wholeWindow(false);
    if (card && !control.checkVisibility()) fold(card, false);
  };

  const compare = screen.querySelector("[data-area=beside]");
  document.addEventListener("click", ({ target }) => {
    if (target.closest("[data-whole-window]")) wholeWindow();
    if (target.closest("[data-area=beside] .tabs button")) {
      wholeWindow(false);
      fold(compare, false);
    }
    const card = target.closest("[data-fold], #tally h2")?.closest(".card");
    if (!card) return;
    fold(card, (chosen[card.dataset.area] = !card.classList.contains("folded")));
    localStorage.fiberscopeFolds = JSON.stringify(chosen);
  });
  document.addEventListener("keydown", (event) => {
    const idle = event.target === document.body && !document.querySelector(":popover-open");
    if (event.key === "Escape" && idle) wholeWindow(false);
  });

  // A link, a cluster or a path asks for a tab by its name in the URL.
  let asked = "";
  document.addEventListener("fiberscope:update", ({ detail: { query } }) => {
    if (query == null) return;
    const options = new URLSearchParams(query);
    const now = ["beside", "enlarge", "cluster", "path"].map((name) => options.get(name)).join();
    if (now !== asked && (options.has("beside") || options.has("enlarge"))) fold(compare, false);
    asked = now;
    screen.classList.toggle("enlarged", options.has("enlarge"));
  });

  const tips = document.getElementById("tips");
  const show = () => {
    if (!document.querySelector("form[data-spectrum]")) return;
    document.removeEventListener("fiberscope:update", show);
    tips.hidden = "fiberscopeTips" in localStorage;
    localStorage.fiberscopeTips = "seen";
  };
  document.addEventListener("fiberscope:update", show);
  document.addEventListener("click", ({ target }) => {
    if (target.closest("#tips button, .verdict")) tips.hidden = true;
  });
}
