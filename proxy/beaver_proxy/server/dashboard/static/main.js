import { bars, meter } from "./charts.js";
import { describe } from "./decisions.js";
import { $, ask, compact, dollars, duration, html, legend, percent, whole } from "./dom.js";

const REFRESH_MS = 5000;

const chosen = (name) => document.querySelector(`input[name=${name}]:checked`).value;
const sum = (values) => values.reduce((total, value) => total + value, 0);
const zeroed = (figures) => new Proxy(figures, { get: (known, name) => known[name] ?? 0 });
const rows = (group) => Object.entries(group).map(([name, figures]) => [name, zeroed(figures)]);
const shareSaved = (saved, spent) => (saved && saved + spent < 1e-9 ? "–" : percent(saved ? saved / (saved + spent) : 0));
const empty = (text) => html("p", { class: "empty" }, text);

function quantile(bounds, counts, share) {
  let wanted = sum(counts) * share;
  const bucket = counts.findIndex((count) => (wanted -= count) <= 0);
  return bucket < bounds.length ? `≤ ${duration(bounds[bucket])}` : `> ${duration(bounds.at(-1))}`;
}

function showHeadlines({ total, by, delays }) {
  const all = zeroed(total);
  const counts = delays.whole.map((count, n) => count + delays.compressed[n]);
  const delay = (share) => (sum(counts) ? quantile(delays.bounds, counts, share) : "none");
  const cut = by.decision.compressed?.requests ?? 0;
  const cards = [
    ["Money saved, estimated", dollars(all.saved_usd), `${shareSaved(all.saved_usd, all.usd)} of the ${dollars(all.usd + all.saved_usd)} direct bill`, all.saved_usd < 0 ? "bad" : "good"],
    ["Tokens saved", compact(all.saved_tokens), `${shareSaved(all.saved_tokens, all.prompt_tokens)} of prompt tokens`],
    ["Requests", whole(all.requests), `${whole(cut)} compressed`],
    ["Added latency, median", delay(0.5), `95th percentile ${delay(0.95)}`],
  ];
  if (all.shadow_tokens) {
    cards.push(["Shadow mode would save", dollars(all.shadow_usd), `and ${compact(all.shadow_tokens)} tokens, estimated`]);
  }
  const card = ([title, figure, note, kind = ""]) =>
    html("section", {}, html("h2", {}, title), html("strong", { class: kind }, figure), html("p", { class: "note" }, note));
  $("headlines").replaceChildren(...cards.map(card));
}

function showTimeline({ series: points, step, total }) {
  const unit = chosen("unit");
  const series = [
    { kind: "spent", label: unit === "usd" ? "Spent" : "Sent" },
    { kind: "saved", label: "Saved" },
    ...(total.shadow_tokens ? [{ kind: "shadow", label: "Shadow would save" }] : []),
  ];
  const day = { month: "short", day: "numeric" };
  const time = { hour: "2-digit", minute: "2-digit", hourCycle: "h23" };
  const style = step >= 86400 ? { ...day, timeZone: "UTC" } : points.length > 60 ? { ...day, ...time } : time;
  const columns = points.map(zeroed).map((point) => {
    const label = new Date(point.time * 1000).toLocaleString("en-US", style);
    const spent = unit === "usd" ? point.usd : point.prompt_tokens;
    return { label, title: label, values: [spent, point[`saved_${unit}`], point[`shadow_${unit}`]].slice(0, series.length) };
  });
  const lost = columns.some(({ values }) => values.some((value) => value < 0));
  legend("legend", lost ? [...series, { kind: "lost", label: "Lost" }] : series);
  const scale = unit === "usd" ? { format: dollars, smallest: 0 } : { format: compact, smallest: 1 };
  bars($("timeline"), { columns, series, height: 230, gap: 50, ...scale });
  $("caveats").textContent = [
    "Savings are estimated against going direct with the provider's prompt cache.",
    total.estimated ? `Requests with estimated usage: ${whole(total.estimated)}.` : "",
    total.unpriced ? `Requests without a price, counted as $0: ${whole(total.unpriced)}.` : "",
  ].join(" ");
}

function showDecisions({ by, total }) {
  const meters = rows(by.decision)
    .filter(([, { requests }]) => requests)
    .sort(([, a], [, b]) => b.requests - a.requests)
    .map(([name, { requests }]) =>
      meter({
        name,
        note: describe(name),
        figure: whole(requests),
        share: requests / total.requests,
        kind: name === "compressed" ? "saved" : "spent",
      }),
    );
  $("decisions").replaceChildren(...(meters.length ? meters : [empty("No requests in this span yet.")]));
}

function showBreakdown({ by, total }) {
  const group = chosen("group");
  const columns = {
    Requests: (row) => whole(row.requests),
    "Tokens sent": (row) => compact(row.prompt_tokens),
    "Tokens saved": (row) => compact(row.saved_tokens),
    Spent: (row) => (row.unpriced && !row.usd ? "no price" : dollars(row.usd)),
    Saved: (row) => dollars(row.saved_usd),
    "Of the bill": (row) => shareSaved(row.saved_usd, row.usd),
    ...(total.shadow_tokens ? { "Shadow would save": (row) => dollars(row.shadow_usd) } : {}),
  };
  const cell = (text) => html("td", { class: text.startsWith("-") ? "bad" : "" }, text);
  const lines = rows(by[group])
    .sort(([, a], [, b]) => b.saved_usd - a.saved_usd || b.requests - a.requests)
    .map(([name, row]) =>
      html("tr", {}, html("th", {}, name || "no tenant"), ...Object.values(columns).map((show) => cell(show(row)))),
    );
  const head = html("tr", {}, ...[group, ...Object.keys(columns)].map((title) => html("th", {}, title)));
  const table = html("table", {}, html("thead", {}, head), html("tbody", {}, ...lines));
  $("breakdown").replaceChildren(lines.length ? table : empty("No requests in this span yet."));
}

function showQuotas({ quotas }) {
  const meters = quotas.map(({ tenant, name, used, limit, resets }) => {
    const [unit, , period] = name.split("_");
    const format = unit === "usd" ? dollars : compact;
    const when = new Date(resets * 1000).toLocaleDateString("en-US", { month: "short", day: "numeric", timeZone: "UTC" });
    return meter({
      name: tenant,
      note: `${unit === "usd" ? "dollars" : unit} a ${period}, resets ${when}`,
      figure: `${format(used)} of ${format(limit)}`,
      share: limit ? used / limit : 1,
      kind: used >= limit ? "lost" : used >= 0.8 * limit ? "near" : "saved",
    });
  });
  $("quotas").replaceChildren(...(meters.length ? meters : [empty("No tenant has a quota.")]));
}

function showLatency({ delays }) {
  const series = [
    { kind: "spent", label: "Sent whole" },
    { kind: "saved", label: "Compressed" },
  ];
  const columns = delays.whole.map((count, n) => {
    const label = n < delays.bounds.length ? duration(delays.bounds[n]) : "more";
    return { label, title: `Up to ${label}`, values: [count, delays.compressed[n]] };
  });
  legend("latency-legend", series);
  bars($("latency"), { columns, series, format: compact, height: 140, gap: 0, smallest: 1 });
}

let latest;

function show() {
  if (!latest) return;
  $("policy").textContent = `policy ${latest.policy}`;
  for (const part of [showHeadlines, showTimeline, showDecisions, showBreakdown, showQuotas, showLatency]) part(latest);
}

async function refresh() {
  const span = chosen("span");
  try {
    const figures = await ask(`figures?span=${span}`);
    if (span === chosen("span")) latest = figures;
    $("problem").hidden = true;
  } catch (error) {
    $("problem").textContent = `These figures are not current. ${error.message}`;
    $("problem").hidden = false;
  }
  show();
}

addEventListener("change", ({ target }) => (target.name === "span" ? refresh() : show()));
addEventListener("resize", show);
setInterval(() => document.hidden || refresh(), REFRESH_MS);
refresh();
