// Renders each .chart from the Plotly figure in its JSON script element, using the page's theme.
// A trace's meta.urls holds a URL per point; meta.url_template and meta.class_ids give one per cell.

function resolveThemeColor(variableName) {
  const probe = document.body.appendChild(document.createElement("i"));
  probe.style.color = `var(--${variableName})`;
  const { color } = getComputedStyle(probe);
  probe.remove();
  return color;
}

function buildPlotlyTemplate() {
  const [text, muted, border, surface, accent] = ["text", "muted", "border", "surface", "accent"].map(resolveThemeColor);
  const axis = { gridcolor: border, zerolinecolor: border, ticks: "", ticklabelstandoff: 4, automargin: true, fixedrange: true, title: { standoff: 10 } };
  const colorscale = [[0, resolveThemeColor("surface-muted")], [1, accent]];
  return {
    data: { heatmap: [{ colorscale, autocolorscale: false }] },
    layout: {
      font: { family: getComputedStyle(document.body).fontFamily, color: muted, size: 12 },
      paper_bgcolor: "transparent",
      plot_bgcolor: "transparent",
      colorway: [accent, "#f5a531", "#18b0a8", "#f0507e", "#8a9a1c", "#5c8fa8"],
      margin: { t: 8, r: 8, b: 8, l: 8 },
      hoverlabel: { bgcolor: surface, bordercolor: border, font: { color: text } },
      legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom" },
      barcornerradius: 3,
      dragmode: false,
      xaxis: { ...axis, showgrid: false },
      yaxis: axis,
    },
  };
}

function navigateToPoint({ points: [{ data, pointNumber }] }) {
  const { urls, url_template: urlTemplate, class_ids: classIds } = data.meta ?? {};
  if (urls) location.href = urls[pointNumber];
  if (urlTemplate) location.href = urlTemplate.replace("ROW", classIds[pointNumber[0]]).replace("COLUMN", classIds[pointNumber[1]]);
}

for (const chart of document.querySelectorAll(".chart")) {
  const { data, layout } = JSON.parse(chart.querySelector("script").textContent);
  const renderChart = () =>
    Plotly.react(chart, data, { ...layout, template: buildPlotlyTemplate() }, { responsive: true, displayModeBar: false });
  await renderChart();
  chart.on("plotly_click", navigateToPoint);
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", renderChart);
}
