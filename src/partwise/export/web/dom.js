// Building blocks of the pages. Text only ever becomes a text node, so a label cannot become markup.

const WATCH_MS = 1000;

export const pageData = () => JSON.parse(document.getElementById("data").textContent);

/** An element from "tag.class.class", its properties, and children that are nodes, text, lists, or false for none. */
export function element(selector, properties = {}, ...children) {
  const [tag, ...classes] = selector.split(".");
  const node = Object.assign(document.createElement(tag), properties);
  node.classList.add(...classes);
  fill(node, children);
  return node;
}

export function fill(node, ...children) {
  const fragment = new DocumentFragment();
  for (const child of children.flat(Infinity)) if (child || child === 0) fragment.append(child);
  node.replaceChildren(fragment);
}

export function swatch(colour) {
  const node = element("span.swatch");
  node.style.background = `rgb(${colour})`;
  return node;
}

/** A check box that is drawn as an eye. */
export const visibilityToggle = (name, checked, onchange) =>
  element("input.eye", { type: "checkbox", ariaLabel: `Show ${name}`, title: "Show or hide", checked, onchange });

export const toggle = (text, onchange) =>
  element(
    "label.toggle",
    {},
    element("input", { type: "checkbox", onchange: (e) => onchange(e.target.checked) }),
    text,
  );

export const section = (title, ...children) => element("section", {}, element("h2", {}, title), children);

/** A long label breaks after a slash. */
const breakable = (text) => text.split(/(?<=\/)/).map((step) => [step, element("wbr")]);

export const detailList = (details) =>
  element(
    "dl",
    {},
    details.map(([heading, value]) => [element("dt", {}, heading), element("dd", {}, breakable(value))]),
  );

export const formatPercent = (fraction) =>
  fraction > 0 && fraction < 0.001 ? "<0.1%" : `${(100 * fraction).toFixed(1)}%`;

export const formatCount = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;

export const basename = (label) => label.slice(label.lastIndexOf("/") + 1);

/** `actions` are by key, such as "h", "enter" or "ctrl+shift+z". Keys that a focused control needs are left to it. */
export function onKeys(actions) {
  addEventListener("keydown", (event) => {
    const command = event.ctrlKey || event.metaKey;
    const key = (command ? `ctrl+${event.shiftKey ? "shift+" : ""}` : "") + event.key.toLowerCase();
    const isTaken =
      event.target.matches(command ? "input[type=text]:not(:placeholder-shown)" : "input[type=text], select") ||
      (event.target.matches("input[type=range]") && key.startsWith("arrow")) ||
      (event.target.matches("button, summary") && key === "enter");
    if (!Object.hasOwn(actions, key) || event.altKey || isTaken) return;
    event.preventDefault();
    actions[key](event);
  });
}

// A control that the mouse has used does not keep the keyboard, or Enter would press it again.
addEventListener("click", (event) => event.detail && event.target.closest("button, summary")?.blur());

/** Reload once the server's files are no longer at `version`. `onPoll` is given whether the server answered. */
export async function watchFiles(version, onPoll) {
  for (;;) {
    await new Promise((resolve) => setTimeout(resolve, WATCH_MS));
    if (document.hidden) continue;
    const response = await fetch("version").catch(() => null);
    const latest = response?.ok ? await response.text().catch(() => null) : null;
    onPoll(latest !== null);
    if (latest !== null && latest !== version) return location.reload();
  }
}
