// Work on the plots that must keep up with the hand, or needs to know their zoom: drawing a
// selection, the inset, the rest frame's wavelengths, and where names fit.
{
  const SLIP = 12; // pixels: a drag no longer than this was meant as a click
  let corners = [];
  let start = null;
  let reach = 0;

  // Bokeh would keep the focus after a drag, and draw a dotted frame to say so.
  document.addEventListener("pointerup", ({ target }) => {
    if (target.closest(".plot")) setTimeout(() => document.activeElement.blur());
  });

  fiberscope.dragOnMap = (event, drawing) => {
    const { tool } = document.getElementById("tools")?.dataset ?? { tool: "pan" };
    if (tool === "pan") return;
    if (event.event_name === "panstart") [corners, start, reach] = [[], event, 0];
    reach = Math.max(reach, Math.hypot(event.sx - start.sx, event.sy - start.sy));
    corners.push([event.x, event.y]);
    const [[x0, y0], [x1, y1]] = [corners[0], corners.at(-1)];
    const shape = tool === "box" ? [[x0, y0], [x1, y0], [x1, y1], [x0, y1]] : corners;
    const drawn = tool === "path" ? shape : [...shape, shape[0]];
    drawing.data = { x: drawn.map(([x]) => x), y: drawn.map(([, y]) => y) };
    if (event.event_name !== "panend") return;
    const wipe = () => (drawing.data = { x: [], y: [] });
    document.addEventListener("fiberscope:update", wipe, { once: true });
    if (reach > SLIP) fiberscope.send("select", { tool, corners: shape });
    else fiberscope.send("tap", { x: x0, y: y0 });
  };

  fiberscope.mapMoved = ({ x_range: x, y_range: y }) => {
    fiberscope.send("window", { window: [x.start, x.end, y.start, y.end] });
  };

  fiberscope.mapResized = (plot) => {
    const pixels = () => [plot.inner_width, plot.inner_height, devicePixelRatio];
    // Width and height arrive one after the other, and a folded map has neither.
    queueMicrotask(() => plot.inner_height > 1 && fiberscope.send("window", { pixels: pixels() }));
  };

  fiberscope.followPointer = (wave, inset, curves) => {
    document.getElementById("readout").value = `${wave.toFixed(1)} Å`;
    if (document.getElementById("inset").hidden) return;
    const half = (inset.x_range.end - inset.x_range.start) / 2;
    let [low, high] = [Infinity, -Infinity];
    curves.data.wave.forEach((waves, curve) => {
      const values = curves.data.values[curve];
      for (let i = 0; i < waves.length; i++) {
        if (Math.abs(waves[i] - wave) > half || Number.isNaN(values[i])) continue;
        [low, high] = [Math.min(low, values[i]), Math.max(high, values[i])];
      }
    });
    const margin = 0.08 * (high - low);
    inset.x_range.setv({ start: wave - half, end: wave + half });
    if (high > low) inset.y_range.setv({ start: low - margin, end: high + margin });
  };

  // A new frame or redshift relabels the wavelengths, and the same pixels stay in view.
  fiberscope.arrangeSpectrum = (plots) => {
    const [stretch = 1] = plots.get_model_by_name("curves").tags;
    for (const range of ["spectrum-x", "inset-x"].map((name) => plots.get_model_by_name(name))) {
      const factor = range ? (range.tags[0] ?? 1) / stretch : 1; // the twin has no inset
      if (factor === 1) continue;
      range.setv({ start: range.start * factor, end: range.end * factor, tags: [stretch] }, { sync: false });
    }
    fiberscope.placeNames(plots);
  };

  const ruler = document.createElement("canvas").getContext("2d");
  ruler.font = `11px ${getComputedStyle(document.body).fontFamily}`;
  const LINE = 11; // pixels
  const TRIES = 4;

  // Each name takes its first free row. One that finds none shows once the user zooms in.
  fiberscope.placeNames = (plots) => {
    const [plot, names] = ["spectrum", "names"].map((name) => plots.get_model_by_name(name));
    const sized = plot.properties.inner_width.is_unset === false;
    const [width, height] = sized ? [plot.inner_width, plot.inner_height] : [0, 0];
    const { start: first, end: last } = plot.x_range;
    const { wave, text, down, step, height: level } = names.data;
    const placed = [];
    const places = Array.from(text, (word, i) => {
      const half = ruler.measureText(word).width / 2 + 2;
      const wanted = ((wave[i] - first) / (last - first)) * width;
      const x = Math.min(Math.max(wanted, half), width - half);
      const near = placed.filter((other) => Math.abs(other.x - x) < other.half + half);
      const top = (1 - level[i]) * height;
      const rows = Array.from({ length: TRIES }, (_, row) => down[i] + row * step[i]);
      const row = rows.find((each) => near.every(({ y }) => Math.abs(top + each - y) >= LINE));
      const twin = near.some((other) => other.word === word); // of a doublet
      if (row === undefined || twin || !(wanted >= 0 && wanted <= width)) return [0, 0, 0];
      placed.push({ x, y: top + row, half, word });
      return [x - wanted, row, 1];
    });
    const [x_offset, y_offset, alpha] = [0, 1, 2].map((n) => places.map((place) => place[n]));
    names.setv({ data: { ...names.data, x_offset, y_offset, alpha } }, { sync: false });
  };
}
