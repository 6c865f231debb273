// Draws the plots of a survey overview (see survey_overview.py), top first, so that the page fills at once.
async function drawSurvey(overview, plots) {
  const places = overview.querySelectorAll(".plot");
  const views = [];
  for (const [number, plot] of JSON.parse(plots).entries()) {
    await new Promise((resolve) => setTimeout(resolve));
    if (!places[number].isConnected) break; // a newer overview has taken over
    views.push(...(await Bokeh.embed.embed_item(plot, places[number])));
    places[number].dataset.drawn = "";
  }
  return views;
}

let surveyViews = Promise.resolve([]);

function showSurvey(html, plots) {
  const overview = document.getElementById("survey");
  surveyViews.then((views) => views.forEach((view) => view.remove()));
  overview.innerHTML = html;
  surveyViews = drawSurvey(overview, plots);
}
