// Times an action in the page: from its input event to the end of the frame that draws the last
// of the slots it should change.
{
  const PLOTS = { heading: "spectrum", map: "map" };
  let input = 0; // a page load counts from the navigation
  for (const name of ["keydown", "pointerup", "wheel", "change"]) {
    addEventListener(name, (event) => (input = event.timeStamp), true);
  }

  const painted = (root) =>
    new Promise((resolve) => {
      const look = () => {
        const views = Bokeh.index.roots.filter((view) => view.el?.closest(`[data-root=${root}]`));
        const plot = views.flatMap((view) => [view, ...view.child_views]).find((v) => v.repainted);
        if (!plot) return requestAnimationFrame(look);
        const done = () => {
          queueMicrotask(() => plot.repainted.disconnect(done));
          resolve();
        };
        plot.repainted.connect(done);
      };
      look();
    });

  const arrives = (slot) =>
    new Promise((resolve) => {
      const listen = ({ detail }) => {
        if (!(slot in detail.html)) return;
        document.removeEventListener("fiberscope:update", listen);
        const drawnAhead = slot === "heading" && document.querySelector("#spectrum.turning");
        const frame = new Promise(requestAnimationFrame);
        resolve(PLOTS[slot] && !drawnAhead ? painted(PLOTS[slot]) : frame);
      };
      document.addEventListener("fiberscope:update", listen);
    });

  window.watch = (slots) => {
    const late = new Promise((_, reject) => setTimeout(reject, 60000, `No ${slots} came`));
    late.catch(() => {});
    window.elapsed = Promise.race([late, Promise.all(slots.map(arrives))])
      .then(() => new Promise((resolve) => setTimeout(resolve))) // once the frame is handed over
      .then(() => performance.now() - input);
  };
  watch(["heading", "map", "queue"]);
}
