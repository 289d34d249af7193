const charts = document.querySelectorAll(".chart");
for (const chart of charts) {
  const [traces, layout] = JSON.parse(chart.dataset.figure);
  Plotly.newPlot(chart, traces, {
    font: {family: getComputedStyle(chart).fontFamily, size: 12, color: "#1f2933"},
    margin: {l: 70, r: 20, t: 8, b: 46},
    showlegend: false,
    ...layout,
  }, {displayModeBar: false, responsive: true});
}

// Paper cannot be clicked, and Plotly does not notice that it is narrower than the screen.
let folded = [];
addEventListener("beforeprint", () => {
  folded = document.querySelectorAll("details:not([open])");
  for (const details of folded) details.open = true;
  for (const chart of charts) Plotly.relayout(chart, {width: 325, height: 250});
});
addEventListener("afterprint", () => {
  for (const details of folded) details.open = false;
  for (const chart of charts) Plotly.relayout(chart, {width: null, height: null, autosize: true});
});

document.querySelector("#compare")?.addEventListener("submit", event => {
  event.preventDefault();
  const chosen = [...event.target.querySelectorAll("select")].map(select => Number(select.value));
  const [earlier, later] = chosen.sort((a, b) => a - b);
  location.href = earlier === later ? `version-${later}.html` : `compare-${earlier}-${later}.html`;
});

for (const filter of document.querySelectorAll("input[type=search]")) {
  filter.addEventListener("input", () => {
    for (const row of filter.nextElementSibling.tBodies[0].rows) {
      const isWanted = row.textContent.toLowerCase().includes(filter.value.toLowerCase());
      row.style.display = isWanted ? "" : "none";
    }
  });
}
