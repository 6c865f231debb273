// Draws the plots of a survey board (see survey_board.py), top first, so that the page fills at once.
async function drawSurvey(board, plots) {
  const places = board.querySelectorAll(".plot");
  const views = [];
  for (const [number, plot] of JSON.parse(plots).entries()) {
    await new Promise((resolve) => setTimeout(resolve));
    if (!places[number].isConnected) break; // a newer board has taken over
    views.push(...(await Bokeh.embed.embed_item(plot, places[number])));
    places[number].dataset.drawn = "";
  }
  return views;
}

let surveyViews = Promise.resolve([]);

function showSurvey(html, plots) {
  const board = document.getElementById("survey");
  surveyViews.then((views) => views.forEach((view) => view.remove()));
  board.innerHTML = html;
  surveyViews = drawSurvey(board, plots);
}
