// Building elements and formatting numbers. Strings only ever become text nodes or attribute values.

export const $ = (id) => document.getElementById(id);

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

export const html = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);

export const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

export const legend = (id, entries) =>
  $(id).replaceChildren(...entries.map(({ kind, label }) => html("li", {}, html("i", { class: kind }), label)));

// The address may hold the admin key, and fetch refuses a relative URL that would inherit it.
export async function ask(path, options) {
  const reply = await fetch(`${location.origin}/dashboard/${path}`, options);
  const body = await reply.json();
  if (!reply.ok) throw new Error(body.error.message);
  return body;
}

const number = (options) => new Intl.NumberFormat("en-US", options).format;
const currency = { style: "currency", currency: "USD" };
const cents = number(currency);
const fractions = number({ ...currency, maximumSignificantDigits: 2 });

export const whole = number({ maximumFractionDigits: 0 });
export const compact = number({ notation: "compact", maximumSignificantDigits: 3 });
export const percent = number({ style: "percent" });
export const dollars = (value) => (value && Math.abs(value) < 0.01 ? fractions(value) : cents(value));
export const duration = (seconds) => (seconds < 1 ? `${+(seconds * 1000).toPrecision(2)} ms` : `${seconds} s`);
