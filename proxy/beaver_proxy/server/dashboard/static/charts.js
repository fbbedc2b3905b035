import { html, svg } from "./dom.js";

const MARGIN = { top: 10, right: 6, bottom: 24, left: 56 };

function roundStep(range) {
  const power = 10 ** Math.floor(Math.log10(range / 4));
  return power * [1, 2, 5, 10].find((multiple) => multiple * power >= range / 4);
}

// Stacked bars. Each column has a `label`, a `title`, and a value for each of `series`; losses hang below zero.
export function bars(host, { columns, series, format, height, smallest, gap }) {
  const side = (column, sign) => column.values.reduce((sum, value) => sum + Math.max(0, sign * value), 0);
  const [above, below] = [1, -1].map((sign) => Math.max(...columns.map((column) => side(column, sign))));
  if (!above && !below) return host.replaceChildren(html("p", { class: "empty" }, "Nothing in this span yet."));

  const step = Math.max(smallest, roundStep(above + below));
  const [top, bottom] = [Math.ceil(above / step) * step, -below];
  const width = host.clientWidth;
  const slot = (width - MARGIN.left - MARGIN.right) / columns.length;
  const y = (value) => MARGIN.top + ((top - value) / (top - bottom)) * (height - MARGIN.top - MARGIN.bottom);
  const name = series.map(({ label }) => label).join(", ");
  const chart = svg("svg", { viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": name });

  for (let tick = Math.ceil(bottom / step); tick <= Math.round(top / step); tick++) {
    const level = y(tick * step);
    chart.append(
      svg("path", { class: tick ? "grid" : "axis", d: `M${MARGIN.left} ${level}H${width}` }),
      svg("text", { x: MARGIN.left - 8, y: level + 4, "text-anchor": "end" }, format(tick * step || 0)),
    );
  }

  const labelEvery = Math.ceil((6.5 * Math.max(...columns.map(({ label }) => label.length)) + gap) / slot);
  columns.forEach((column, index) => {
    const x = MARGIN.left + index * slot;
    const lines = series.map(({ label }, n) => `${label}: ${format(column.values[n])}`);
    const group = svg("g", {}, svg("title", {}, [column.title, ...lines].join("\n")));
    const reached = { 1: 0, "-1": 0 };
    column.values.forEach((value, n) => {
      if (!value) return;
      const ends = [y(reached[Math.sign(value)]), y((reached[Math.sign(value)] += value))];
      const box = { x: x + slot * 0.12, width: slot * 0.76, y: Math.min(...ends) };
      group.append(svg("rect", { ...box, height: Math.abs(ends[0] - ends[1]), class: value < 0 ? "lost" : series[n].kind }));
    });
    chart.append(group);
    if ((columns.length - 1 - index) % labelEvery === labelEvery >> 1) {
      chart.append(svg("text", { x: x + slot / 2, y: height - 6, "text-anchor": "middle" }, column.label));
    }
  });
  host.replaceChildren(chart);
}

export function meter({ name, figure, share, kind, note }) {
  const filled = html("i", { class: kind });
  filled.style.width = `${Math.min(1, share) * 100}%`;
  return html(
    "div",
    { class: "meter" },
    html("span", {}, html("b", {}, name), " ", html("span", { class: "note" }, note)),
    html("span", {}, figure),
    html("div", {}, filled),
  );
}
