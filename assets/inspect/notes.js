// Saves the notes as they are made. An edited field goes to Python with the next message, and is
// left alone here until the answer says that it is on disk.
{
  const PAUSE = 500; // ms without typing before a text is saved
  const unsent = new Set(); // names of fields
  const sent = new Map(); // the names in each unanswered message
  const touched = new Set(); // since this spectrum appeared
  let arrived = []; // the fields as they were then
  let shown = null;
  let timer = null;

  const form = () => document.querySelector("form[data-spectrum]");
  const inFlight = () => [...sent.values()].flat();
  const showState = () => {
    const editing = unsent.size > 0 || inFlight().length > 0 || typingTags();
    document.getElementById("label").classList.toggle("edited", editing);
  };
  const typingTags = () => {
    const field = form()?.elements.own_tags;
    return Boolean(field) && field === document.activeElement && field.value !== field.defaultValue;
  };
  const fields = (names, all = [...new FormData(form())]) => all.filter(([name]) => names.has(name));

  const edited = (name) => {
    // Tags go together: a box that is not ticked is known only by its absence.
    for (const each of ["tag", "own_tags"].includes(name) ? ["tag", "own_tags"] : [name]) {
      unsent.add(each);
      touched.add(each);
    }
    showState();
  };
  const save = () => {
    clearTimeout(timer);
    if (unsent.size) fiberscope.send("note");
  };
  const saveAll = () => {
    if (typingTags()) edited("own_tags");
    save();
  };

  document.addEventListener("input", ({ target }) => {
    if (!form()?.contains(target)) return;
    // Half a tag is another tag, so that field waits until it is left.
    if (target.name === "own_tags") return showState();
    edited(target.name);
    clearTimeout(timer);
    timer = setTimeout(save, PAUSE);
  });
  document.addEventListener("change", ({ target }) => {
    if (!form()?.contains(target)) return;
    if (target.name === "own_tags") edited(target.name);
    save();
  });
  document.addEventListener("submit", (event) => {
    if (event.target !== form()) return;
    event.preventDefault();
    saveAll();
    document.activeElement.blur();
  });
  document.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    if (!event.target.matches("#label textarea")) return;
    event.preventDefault();
    event.target.form.requestSubmit();
  });
  document.addEventListener("click", ({ target }) => {
    const copier = target.closest("[data-copy]");
    if (!copier) return;
    form().elements.z.value = document.getElementById(copier.dataset.copy).value;
    edited("z");
    save();
  });

  // What `bridge.js` sends with every action. The form names the spectrum that is on screen now,
  // whatever the server has moved on to.
  fiberscope.shown = (number) => {
    if (!form()) return null;
    const edits = fields(unsent);
    sent.set(number, [...unsent]);
    unsent.clear();
    return { spectrum: form().dataset.spectrum, fields: edits };
  };

  document.addEventListener("fiberscope:arriving", ({ detail: { answers, notes_saved, html } }) => {
    // Before the form is replaced: what was typed since the last message belongs to this spectrum.
    if (html.label !== undefined && !html.label.includes(form()?.id)) saveAll();
    if (!notes_saved) sent.get(answers)?.forEach((name) => unsent.add(name));
    sent.delete(answers);
  });

  document.addEventListener("fiberscope:update", () => {
    const renewed = shown !== (form()?.id ?? null);
    if (renewed) {
      [unsent, sent, touched].forEach((collection) => collection.clear());
      document.querySelector("#label form")?.reset();
      arrived = form() ? [...new FormData(form())] : [];
      shown = form()?.id ?? null;
      if (shown) restoreDraft();
    }
    const busy = new Set([...unsent, ...inFlight()]);
    for (const field of form()?.querySelectorAll("[name]") ?? []) {
      if (!busy.has(field.name)) showSaved(field);
    }
    showState();
  });

  const showSaved = (field) => {
    if (field.matches("[type=checkbox], [type=radio]")) field.checked = field.defaultChecked;
    else if (field.options) field.value = field.querySelector("[selected]")?.value ?? "";
    else if (field !== document.activeElement && field.value !== field.defaultValue) {
      field.value = field.defaultValue;
    }
  };

  // A draft carries through a reload what the server has not confirmed.
  const keepDraft = (names, inspector) => {
    const draft = { spectrum: form().dataset.spectrum, inspector, names: [...names] };
    sessionStorage.fiberscopeDraft = JSON.stringify({ ...draft, fields: fields(names) });
  };
  const restoreDraft = () => {
    const draft = JSON.parse(sessionStorage.fiberscopeDraft ?? "{}");
    sessionStorage.removeItem("fiberscopeDraft");
    const { spectrum, inspector } = form().dataset;
    if (draft.spectrum !== spectrum || ![null, inspector].includes(draft.inspector)) return;
    fill(draft.names, draft.fields);
  };
  const fill = (names, pairs) => {
    for (const field of form().querySelectorAll("[name]")) {
      if (!names.includes(field.name)) continue;
      const values = pairs.filter(([name]) => name === field.name).map(([, value]) => value);
      if (field.matches("[type=checkbox], [type=radio]")) field.checked = values.includes(field.value);
      else field.value = values[0] ?? "";
      edited(field.name);
    }
    save();
  };

  let renaming = false;
  // Someone who gives a name for the first time takes along the notes just made without one.
  document.addEventListener("change", ({ target }) => {
    if (target.id !== "inspector" || !form() || !target.value.trim()) return;
    if (document.cookie.includes("fiberscope_inspector=")) return;
    renaming = true;
    keepDraft(touched, null);
    fill([...touched], arrived);
  }, true);

  addEventListener("beforeunload", saveAll);
  document.addEventListener("visibilitychange", saveAll);
  addEventListener("pagehide", () => {
    const names = new Set([...unsent, ...inFlight()]);
    if (names.size && !renaming) keepDraft(names, form().dataset.inspector);
  });
}
