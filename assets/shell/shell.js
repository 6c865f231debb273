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

  const choose = (name, value) => {
    remember(name, value);
    const url = new URL(location);
    url.searchParams.delete(name);
    history.replaceState(null, "", url);
    location.reload();
  };
  const light = roots.dataset.theme === "light";
  document.getElementById("theme").onclick = () => choose("theme", light ? "dark" : "light");
  const chosen = () => document.cookie.includes("fiberscope_theme=");
  const wantsDark = matchMedia("(prefers-color-scheme: dark)").matches;
  if (light && wantsDark && !chosen() && !location.search.includes("theme=")) {
    remember("theme", "dark");
    if (chosen()) location.reload();
  }

  const inspector = document.getElementById("inspector");
  inspector?.addEventListener("change", () => choose("inspector", inspector.value.trim()));
  // For whoever starts a campaign under the server's login: she is not to be asked who she is.
  fiberscope.keepName = () => inspector && remember("inspector", inspector.value.trim());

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
