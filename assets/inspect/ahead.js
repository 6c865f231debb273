// The next spectrum is drawn ahead of time, in a twin of the plot that lies hidden under it. When
// the server says to turn to it, the twin is uncovered, at no cost, while the plot catches up.
{
  const PAINTING = 10; // ms left to the browser's other threads, which put the frame on screen
  const area = document.getElementById("spectrum");
  const holder = document.getElementById("twin"); // "ready" once it shows what is `ahead`
  let twin = null; // the promise of its view
  let ahead = null;
  let covered = Promise.resolve();

  fiberscope.drawAhead = async (models, figure) => {
    ahead = models;
    holder.classList.remove("ready");
    twin ??= Bokeh.embed.embed_item(JSON.parse(figure), "twin").then(({ roots }) => roots[0]);
    const view = await twin;
    await covered;
    if (ahead !== models) return;
    const alike = ([{ name }, values]) => [view.model.document.get_model_by_name(name), values];
    fiberscope.setModels(models.map(alike).filter(([model]) => model));
    await view.ready;
    if (ahead === models) holder.classList.add("ready");
  };

  // Shows it in the coming frame. The promise is kept when other work can no longer delay that.
  fiberscope.turn = async () => {
    const [models, painted] = [ahead, holder.classList.contains("ready")];
    ahead = null;
    holder.classList.remove("ready");
    if (!painted) return fiberscope.setModels(models);
    area.classList.add("turning");
    await new Promise((done) => requestAnimationFrame(() => setTimeout(done, PAINTING)));
    fiberscope.setModels(models);
    const plot = Bokeh.index.get_one(Bokeh.documents[0].get_model_by_name("spectrum"));
    covered = plot.ready.then(() => area.classList.remove("turning"));
  };
}
