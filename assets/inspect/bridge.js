// Sends what the user does to Python, and applies the updates that come back (see bridge.py).
{
  const PATIENCE = 3000; // ms without an answer before the page says so
  const HEARTBEAT = 4000;
  const waiting = new Map();
  const early = []; // what the plots had to say before the channel opened
  let channel = null; // a Bokeh model, whose tags carry our messages
  let held = null; // updates that wait for a frame to be drawn
  let count = 0;

  const showWaiting = () => {
    document.body.dataset.pending = waiting.size; // for scripts that drive the page
    const late = [...waiting.values()].some((sent) => performance.now() - sent >= PATIENCE);
    document.getElementById("waiting").hidden = !late || Boolean(fiberscope.offline);
  };

  fiberscope.send = (action, values = {}) => {
    if (!channel && action === "window") early.push(values);
    if (!channel || fiberscope.offline) return;
    waiting.set(++count, performance.now());
    channel.tags = [JSON.stringify({ action, values, shown: fiberscope.shown?.(count) ?? null, number: count })];
    showWaiting();
    setTimeout(showWaiting, PATIENCE + 10);
  };

  const announce = (name, detail) => document.dispatchEvent(new CustomEvent(name, { detail }));

  const apply = (update) => {
    if (held) return held.push(update);
    if (update.ahead) return fiberscope.drawAhead(update.models, update.ahead);
    update.html = Object.fromEntries(entries(update.html));
    announce("fiberscope:arriving", update);
    for (const [slot, html] of entries(update.html)) {
      fiberscope.morph(document.querySelector(`[data-slot="${slot}"]`), html);
    }
    for (const [id, hidden] of entries(update.hidden)) document.getElementById(id).hidden = hidden;
    for (const [id, busy] of entries(update.busy)) {
      document.querySelector(`[data-slot="${id}"]`)?.setAttribute("aria-busy", busy);
    }
    fiberscope.setModels(update.models);
    if (update.turn) {
      held = [];
      fiberscope.turn().finally(release);
    }
    // The URL takes milliseconds to change, so it waits until the frame is drawn.
    if (update.query != null) requestAnimationFrame(() => setTimeout(showQuery, 0, update.query));
    if (update.download) save(...update.download);
    if (update.visit) location.assign(update.visit);
    waiting.delete(update.answers);
    announce("fiberscope:update", update);
    showWaiting();
  };
  const release = () => {
    const updates = held;
    held = null;
    updates.forEach(apply);
  };

  fiberscope.setModels = (models) => {
    for (const [model, values] of models) {
      for (const [name, column] of entries(values.data ?? {})) {
        if (column.packed) values.data[name] = unpack(column);
      }
      model.setv(values, { sync: false });
    }
    const [changed] = models.find(([{ name }]) => ["curves", "spectrum-x"].includes(name)) ?? [];
    if (changed) fiberscope.arrangeSpectrum(changed.document);
  };
  const unpack = ({ packed, ends }) =>
    ends.map((end, i) => new Float32Array(packed.buffer).subarray(ends[i - 1] ?? 0, end));
  const entries = (mapping) => (mapping instanceof Map ? mapping : Object.entries(mapping));

  const showQuery = (query) => {
    if (location.search === `?${query}`) return;
    try {
      history.replaceState(null, "", `?${query}`);
    } catch {
      // Safari limits how often the URL may change; the next update tries again.
    }
  };

  const save = (name, bytes) => {
    const href = URL.createObjectURL(new Blob([bytes]));
    Object.assign(document.createElement("a"), { href, download: name }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60000);
  };

  const connect = () => {
    channel = Bokeh.documents[0]?.get_model_by_name("bridge");
    if (!channel) return setTimeout(connect, 5); // Bokeh says nothing until it has drawn once
    channel.document.on_message("fiberscope", apply);
    fiberscope.send("hello");
    if (early.length) fiberscope.send("window", early.at(-1));
    const poll = () => waiting.size || document.hidden || fiberscope.send("poll");
    setInterval(poll, HEARTBEAT);
    setInterval(() => document.querySelector(".scanning") && poll(), HEARTBEAT / 4);
    addEventListener("focus", poll); // another tab may have labelled this spectrum meanwhile
  };
  addEventListener("DOMContentLoaded", connect);
}
