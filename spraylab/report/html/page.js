// Draws each figure from the JSON inside it, and wires up its two buttons.

const LOOK = {
  font: { family: "system-ui, sans-serif", size: 12, color: "#222" },
  margin: { t: 16, r: 20, b: 50, l: 60 },
  hovermode: "closest",
};
const TOOLS = {
  responsive: true,
  displaylogo: false,
  modeBarButtons: [["zoom2d", "pan2d", "resetScale2d"]],
};

function save(name, type, text) {
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob([text], { type }));
  link.download = name;
  link.click();
}

for (const figure of document.querySelectorAll("figure")) {
  const { traces, layout, csv } = JSON.parse(figure.querySelector("script").textContent);
  const chart = figure.querySelector(".chart");
  const name = figure.querySelector("h3").textContent.toLowerCase().replace(/[^a-z0-9]+/g, "-");
  Plotly.newPlot(chart, traces, { ...LOOK, ...layout }, TOOLS);
  figure.querySelector("[data-save=csv]").onclick = () => save(`${name}.csv`, "text/csv", csv);
  figure.querySelector("[data-save=svg]").onclick = async () => {
    const size = { width: chart.clientWidth, height: chart.clientHeight };
    const svg = await Plotly.toImage(chart, { format: "svg", imageDataOnly: true, ...size });
    save(`${name}.svg`, "image/svg+xml", svg);
  };
}
