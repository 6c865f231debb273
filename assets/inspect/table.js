// The table: a click on a row shows its spectrum, and the current row stays in view.
{
  let current = null;

  document.addEventListener("click", ({ target }) => {
    const row = target.closest("#table tr[data-spectrum]");
    // Someone who drags over a TARGETID wants to copy it.
    if (row && getSelection().isCollapsed) fiberscope.send("show", { spectrum: row.dataset.spectrum });
  });

  document.addEventListener("fiberscope:update", ({ detail: { html } }) => {
    const row = html.table && document.querySelector("#table tr[aria-current]");
    if (!row || row.textContent === current) return;
    current = row.textContent;
    row.scrollIntoView({ block: "nearest" });
  });
}
