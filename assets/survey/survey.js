// The Survey screen's end of the bridge (see survey/page.py).
{
  const REFRESH = 5000; // ms between looks for newly scanned tiles
  const views = [];
  let channel;
  let count = 0;
  let boards = 0; // how many have come: an earlier one's plots are not drawn
  let drawing = Promise.resolve();

  const send = (message) => {
    if (channel && !fiberscope.offline) channel.tags = [JSON.stringify({ ...message, number: ++count })];
  };
  const look = () => send({ look: Object.fromEntries(new URLSearchParams(location.search)) });

  const draw = async (place, plot, board) => {
    await new Promise((resolve) => setTimeout(resolve)); // so that the page fills from the top
    if (board !== boards) return;
    views.push(...(await Bokeh.embed.embed_item(JSON.parse(plot), place)));
    place.dataset.drawn = "";
  };
  const forget = () => {
    for (const view of views.splice(0)) {
      Bokeh.documents.splice(Bokeh.documents.indexOf(view.model.document), 1);
      Bokeh.index.delete(view);
      view.remove();
    }
  };

  const fill = (slot, text, board) => {
    const place = document.querySelector(`[data-slot="${slot}"]`);
    if (place.matches(".plot")) return draw(place, text, board);
    if (slot === "board") forget();
    const focused = document.activeElement.id;
    place.innerHTML = text;
    document.getElementById(focused)?.focus({ preventScroll: true });
  };

  const apply = ({ html, download }) => {
    for (const [slot, text] of html instanceof Map ? html : Object.entries(html)) {
      const board = slot === "board" ? ++boards : boards;
      drawing = drawing.then(() => fill(slot, text, board)).catch(console.error);
    }
    if (download) {
      const href = URL.createObjectURL(new Blob([download[1]]));
      Object.assign(document.createElement("a"), { href, download: download[0] }).click();
      setTimeout(() => URL.revokeObjectURL(href), 60000);
    }
  };

  document.querySelector('[data-slot="menus"]').onchange = ({ target }) => {
    const url = new URL(location);
    if (target.value) url.searchParams.set(target.name, target.value);
    else url.searchParams.delete(target.name);
    history.replaceState(null, "", url);
    look();
  };
  document.querySelector('[data-slot="saver"]').onsubmit = (event) => {
    event.preventDefault();
    send({ save: Object.fromEntries(new FormData(event.target)) });
  };

  const connect = () => {
    channel = Bokeh.documents[0]?.get_model_by_name("bridge");
    if (!channel) return setTimeout(connect, 5);
    channel.document.on_message("fiberscope", apply);
    look();
    setInterval(() => document.hidden || look(), REFRESH);
  };
  addEventListener("DOMContentLoaded", connect);
}
