// The frame around every page: places Bokeh's roots, remembers the theme and the inspector's
// name, and recovers from a lost connection.
window.fiberscope = {};
{
  const roots = document.getElementById("roots");
  for (const root of [...roots.children]) {
    document.querySelector(`[data-root="${root.dataset.name}"]`)?.append(root);
  }

  const remember = (name, value) => {
    const year = 365 * 24 * 3600;
    document.cookie = `fiberscope_${name}=${encodeURIComponent(value)};max-age=${year};samesite=lax`;
  };

  const setTheme = (name) => {
    remember("theme", name);
    const url = new URL(location);
    url.searchParams.delete("theme");
    history.replaceState(null, "", url);
    location.reload();
  };
  const light = roots.dataset.theme === "light";
  document.getElementById("theme").onclick = () => setTheme(light ? "dark" : "light");
  const chosen = () => document.cookie.includes("fiberscope_theme=");
  const wantsDark = matchMedia("(prefers-color-scheme: dark)").matches;
  if (light && wantsDark && !chosen() && !location.search.includes("theme=")) {
    remember("theme", "dark");
    if (chosen()) location.reload();
  }

  document.getElementById("inspector")?.addEventListener("change", ({ target }) => {
    remember("inspector", target.value.trim());
    location.reload();
  });

  fiberscope.connectionLost = () => {
    if (fiberscope.offline) return;
    fiberscope.offline = true;
    document.getElementById("offline").hidden = false;
    const retry = async () => {
      const options = { method: "HEAD", cache: "no-store" };
      const reply = await fetch("static/js/bokeh.min.js", options).catch(() => null);
      // A proxy answers 502 while the server behind it is down.
      if (reply && reply.status < 500) location.reload();
      else setTimeout(retry, 1000);
    };
    setTimeout(retry, 1000);
  };
}
