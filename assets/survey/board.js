// Shows a survey's HTML, and draws its plots into their places from the top down. See board.py.
export function render({ model, el }) {
  const views = [];
  let drawing = Promise.resolve();

  function draw(plots) {
    for (const [number, plot] of plots) {
      const place = el.querySelector(`[data-card="${number}"]`);
      drawing = drawing.then(async () => {
        await new Promise((resolve) => setTimeout(resolve)); // let the page paint
        if (!place?.isConnected || "drawn" in place.dataset) return; // a newer board has come
        views.push(...(await Bokeh.embed.embed_item(JSON.parse(plot), place)));
        place.dataset.drawn = "";
      }).catch(console.error);
    }
  }

  function forget() {
    for (const view of views.splice(0)) {
      Bokeh.documents.splice(Bokeh.documents.indexOf(view.model.document), 1);
      Bokeh.index.delete(view);
      view.remove();
    }
  }

  function show() {
    const [html, plots] = model.first;
    el.innerHTML = html;
    drawing = drawing.then(forget);
    draw(plots);
  }

  model.on("first", show);
  model.on("later", () => draw(model.later));
  show();
  draw(model.later);
}
