// Pointer work on the plots, which must keep up with the hand: drawing a selection on the map,
// and the inset that follows the pointer along the spectrum.
{
  let corners = [];

  // Bokeh would keep the focus after a drag, and draw a dotted frame to say so.
  document.addEventListener("pointerup", ({ target }) => {
    if (target.closest(".plot")) setTimeout(() => document.activeElement.blur());
  });

  fiberscope.dragOnMap = (event, outline) => {
    const { tool } = document.getElementById("tools")?.dataset ?? { tool: "pan" };
    if (tool === "pan") return;
    if (event.event_name === "panstart") corners = [];
    corners.push([event.x, event.y]);
    const [[x0, y0], [x1, y1]] = [corners[0], corners.at(-1)];
    const shape = tool === "box" ? [[x0, y0], [x1, y0], [x1, y1], [x0, y1]] : corners;
    const drawn = tool === "path" ? shape : [...shape, shape[0]];
    outline.data = { x: drawn.map(([x]) => x), y: drawn.map(([, y]) => y) };
    if (event.event_name === "panend") fiberscope.send("select", { tool, corners: shape });
  };

  fiberscope.mapMoved = ({ x_range: x, y_range: y }) => {
    fiberscope.send("window", { window: [x.start, x.end, y.start, y.end] });
  };

  fiberscope.mapResized = (plot) => {
    const pixels = () => [plot.inner_width, plot.inner_height, devicePixelRatio];
    // Width and height arrive one after the other.
    queueMicrotask(() => fiberscope.send("window", { pixels: pixels() }));
  };

  fiberscope.followPointer = (wave, inset, curves) => {
    document.getElementById("readout").value = `${wave.toFixed(1)} Å`;
    if (document.getElementById("inset").hidden) return;
    const reach = (inset.x_range.end - inset.x_range.start) / 2;
    let [low, high] = [Infinity, -Infinity];
    curves.data.wave.forEach((waves, curve) => {
      const values = curves.data.values[curve];
      for (let i = 0; i < waves.length; i++) {
        if (Math.abs(waves[i] - wave) > reach || Number.isNaN(values[i])) continue;
        [low, high] = [Math.min(low, values[i]), Math.max(high, values[i])];
      }
    });
    const margin = 0.08 * (high - low);
    inset.x_range.setv({ start: wave - reach, end: wave + reach });
    if (high > low) inset.y_range.setv({ start: low - margin, end: high + margin });
  };
}
