// Shows a survey's HTML, and draws its plots into their places from the top down. See board.py.
export function render({ model, el }) {
  const views = [];
  let shown;
  let drawing = Promise.resolve();

  function draw(plots) {
    for (const [number, plot] of plots) {
      const place = el.querySelector(`[data-card="${number}"]`);
      drawing = drawing.then(async () => {
        await new Promise((resolve) => setTimeout(resolve)); // let the page paint
        if (!place?.isConnected || "drawn" in place.dataset) return;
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

  // The two parts may change in either order, so each names the board that it belongs to.
  function update() {
    const [serial, html, plots] = model.first;
    if (serial !== shown) {
      shown = serial;
      el.innerHTML = html;
      drawing = drawing.then(forget);
      draw(plots);
    }
    if (model.later[0] === shown) draw(model.later[1]);
  }

  model.on("first", update);
  model.on("later", update);
  update();
}
