// The filter box: completes names as they are typed, and selects the place of a mistake.
{
  const WORDS = ["and", "or", "not", "in", "is", "null"];
  let names = [];
  let mistaken = false; // then no list may cover the message

  const isBox = (element) => element.matches?.(".filter-box input");
  const list = () => document.getElementById("completions");
  const bare = (name) => name.replace(/[`"]/g, "").toLowerCase();

  // What could stand for the word before the caret: a column's classes after `==`, else names.
  const candidates = (before) => {
    const [, column, begun] = before.match(/(\w+)\s*[=!]?=\s*(["']?\w*)$/) ?? [];
    const choices = names.find(({ name }) => name === column?.toLowerCase())?.choices ?? [];
    if (choices.length) {
      const start = begun.replace(/["']/, "").toLowerCase();
      const fitting = choices.filter((choice) => choice.toLowerCase().startsWith(start));
      return [begun, fitting.map((choice) => ({ name: `"${choice}"`, meaning: "" }))];
    }
    const unquoted = before.replace(/"[^"]*"|'[^']*'|`[^`]*`/g, " ");
    const [word] = unquoted.match(/@?`[^`]*$|@[\p{L}\d_]*$|(?<![\d.])[\p{L}_][\p{L}\d_]*$/u) ?? [""];
    if (!word || /["']/.test(unquoted) || WORDS.includes(word.toLowerCase())) return [word, []];
    const place = ({ name }) => bare(name).indexOf(bare(word));
    const found = names.filter((each) => place(each) >= 0);
    return [word, found.sort((a, b) => !!place(a) - !!place(b) || a.name.length - b.name.length)];
  };

  const offer = (box, [word, found] = candidates(box.value.slice(0, box.selectionStart))) => {
    const options = found.map(({ name, meaning }, index) => {
      const option = Object.assign(document.createElement("li"), { role: "option", id: `completion-${index}` });
      option.append(name, Object.assign(document.createElement("small"), { textContent: meaning }));
      Object.assign(option.dataset, { name, replaces: word.length });
      return option;
    });
    list().replaceChildren(...options);
    box.ariaExpanded = options.length > 0;
    box.removeAttribute("aria-activedescendant");
  };
  const close = (box) => offer(box, ["", []]);

  const accept = (box, { dataset }) => {
    box.setRangeText(`${dataset.name} `, box.selectionStart - dataset.replaces, box.selectionEnd, "end");
    close(box);
  };

  document.addEventListener("focusin", ({ target }) => isBox(target) && fiberscope.send("names"));
  document.addEventListener("focusout", ({ target }) => isBox(target) && close(target));
  document.addEventListener("input", ({ target }) => {
    if (!isBox(target)) return;
    target.parentNode.querySelector("[role=alert]").replaceChildren();
    offer(target);
  });
  document.addEventListener("mousedown", (event) => {
    if (!event.target.closest("#completions")) return;
    event.preventDefault(); // the box keeps the focus
    const option = event.target.closest("li");
    if (option) accept(document.querySelector(".filter-box input"), option);
  });

  // Tab takes the first name. Enter takes one only if the arrows chose it, and else applies.
  addEventListener("keydown", (event) => {
    const { target: box, key } = event;
    if (!isBox(box) || !list().children.length || event.shiftKey) return;
    const options = [...list().children];
    const at = options.findIndex((option) => option.ariaSelected === "true");
    if (key === "Tab" || (key === "Enter" && at >= 0)) accept(box, options[Math.max(at, 0)]);
    else if (key === "ArrowDown" || key === "ArrowUp") {
      const next = options.at(key === "ArrowDown" ? (at + 1) % options.length : Math.max(at, 0) - 1);
      for (const option of options) option.ariaSelected = option === next;
      box.setAttribute("aria-activedescendant", next.id);
      next.scrollIntoView({ block: "nearest" });
    } else return;
    event.preventDefault();
  }, true);

  document.addEventListener("fiberscope:update", ({ detail: { html } }) => {
    const box = document.querySelector(".filter-box input");
    if (html.filter_names) {
      names = JSON.parse(document.querySelector("[data-slot=filter_names]").textContent);
      if (box === document.activeElement && box.value !== box.defaultValue && !mistaken) offer(box);
    }
    mistaken = Boolean(html.filter_mistake);
    if (!mistaken) return;
    if (!box.form.matches(":popover-open")) document.querySelector(`[popovertarget=${box.form.id}]`).click();
    const { start, end } = box.parentNode.querySelector("[data-start]").dataset;
    const units = (count) => [...box.value].slice(0, count).join("").length; // Python counts code points
    box.focus();
    box.setSelectionRange(units(start), units(end));
  });
}
