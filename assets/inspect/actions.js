// Turns clicks and edits into actions. `data-action` names the action; an element's other data
// attributes, or a field's name and value, are its arguments.
{
  const run = (element, values) => {
    const { action, key, keys, repeats, ...rest } = element.dataset;
    fiberscope.send(action, { ...rest, ...values });
  };

  const GLANCE = 300; // ms: in less, the second click of two cannot be about the next spectrum
  let clicked = -Infinity;
  document.addEventListener("click", ({ target, detail, timeStamp }) => {
    const button = target.closest("button[data-action]");
    if (!button) return;
    if (detail > 1 && timeStamp - clicked < GLANCE && button.matches(".verdict")) return;
    clicked = timeStamp;
    run(button);
    if (button.role === "menuitem") button.closest("[popover]").hidePopover();
  });

  document.addEventListener("input", ({ target }) => {
    if (target.matches("[type=range][data-action]")) run(target, { [target.name]: target.value });
  });

  document.addEventListener("change", ({ target }) => {
    if (target.matches("[data-action]:not([type=range])")) {
      run(target, { [target.name]: target.value });
    }
  });

  document.addEventListener("keydown", ({ key, target }) => {
    if (key === "Enter" && target.matches("input[data-action]")) target.blur();
  });

  document.addEventListener("submit", (event) => {
    const form = event.target;
    const action = form.dataset.submit;
    if (!action) return;
    event.preventDefault();
    fiberscope.send(action, Object.fromEntries(new FormData(form)));
    form.closest("[popover]")?.hidePopover();
    document.activeElement.blur();
    if (form.role === "search") form.reset();
  });

  document.querySelector("form.goto").dataset.submit = "goto";
}
