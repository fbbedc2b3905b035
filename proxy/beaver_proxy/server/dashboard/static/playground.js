import { describe } from "./decisions.js";
import { $, ask, html, legend, percent, whole } from "./dom.js";

const REASONS = {
  score: "matches the question",
  link: "linked from a match",
  context: "needed to read a match",
  rule: "a rule",
  anchor: "the opening",
  flow: "just before the question",
  spread: "an even sample",
};
const FOLD_ABOVE = 180;

// A long gap is folded, and its text enters the page only when it is opened.
function gap(text) {
  if (text.length <= FOLD_ABOVE) return html("span", { class: "gap" }, text);
  const button = html("button", { type: "button" }, `${whole(text.length)} characters left out`);
  const folded = html("span", { class: "gap" }, button);
  button.addEventListener("click", () => folded.replaceChildren(text));
  return folded;
}

function verdict({ decision, tokens_before: before, tokens_after: after, coverage }) {
  if (decision !== "compressed") return `Sent whole (${decision}): ${describe(decision)}.`;
  const tokens = `Kept ${whole(after)} of ${whole(before)} tokens (${percent(after / before)})`;
  return `${tokens}, with ${percent(coverage)} of the question's terms that the text has.`;
}

function show(message, pieces = []) {
  $("verdict").textContent = message;
  const used = new Set(pieces.map(([, reason]) => reason));
  const reasons = Object.entries(REASONS).map(([kind, label]) => ({ kind, label }));
  legend("reasons", reasons.filter(({ kind }) => used.has(kind)));
  $("kept").hidden = !pieces.length;
  $("kept").replaceChildren();
  for (const [text, reason] of pieces) {
    $("kept").append(reason ? html("mark", { class: reason, title: REASONS[reason] }, text) : gap(text));
  }
}

$("playground").addEventListener("submit", async (event) => {
  event.preventDefault();
  const fields = [...new FormData(event.target)].map(([name, value]) => [name, value.toWellFormed()]);
  const body = JSON.stringify(Object.fromEntries(fields));
  show("Working…");
  try {
    const result = await ask("playground", { method: "POST", headers: { "content-type": "application/json" }, body });
    show(verdict(result), result.pieces);
  } catch (error) {
    show(error.message);
  }
});
