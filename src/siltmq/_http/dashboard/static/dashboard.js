// Pages work without this. It adds the theme switch, live refresh, and buttons that call the API.
"use strict";

const SLOW_PART_MS = 30000;
const PATIENCE_MS = 30000;
const TOAST_MS = 8000;
const root = document.documentElement;
const byId = (id) => document.getElementById(id);

// A browser may forbid storage. Then a choice lasts until the next page.
function stored(area, key, value) {
  try {
    if (value === undefined) return window[area].getItem(key);
    if (value === null) window[area].removeItem(key);
    else window[area].setItem(key, value);
  } catch {}
  return null;
}

// Before the first paint, so that no page flashes in the other theme.
root.classList.add("has-script");
root.dataset.theme = stored("localStorage", "theme") ?? "system";

function switchTheme() {
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const shown = root.dataset.theme === "system" ? system : root.dataset.theme;
  const other = shown === "dark" ? "light" : "dark";
  root.dataset.theme = other === system ? "system" : other;
  stored("localStorage", "theme", root.dataset.theme);
}

// Changes only what differs, so that scroll positions, focus and open details stay.
function morph(old, fresh) {
  if (old.isEqualNode(fresh)) return;
  if (old.nodeType !== Node.ELEMENT_NODE) {
    old.nodeValue = fresh.nodeValue;
    return;
  }
  if (old.matches("form[data-edited], [data-source]")) return;
  if (old.matches("details")) fresh.toggleAttribute("open", old.open);
  for (const name of old.getAttributeNames()) {
    if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  morphChildren(old, [...fresh.childNodes]);
}

// Only like becomes like, so that a notice that comes or goes shifts nothing onto its neighbour.
const kindOf = (node) => [node.nodeName, node.id, node.classList?.[0], node.dataset?.api].join();

function morphChildren(parent, wanted) {
  const kinds = wanted.map(kindOf);
  const spare = [...parent.childNodes];
  wanted.forEach((child, index) => {
    const isInTheWay = (node) =>
      kindOf(node) !== kinds[index] &&
      (node.nodeType !== Node.ELEMENT_NODE || !kinds.includes(kindOf(node), index));
    while (spare.length && isInTheWay(spare[0])) spare.shift().remove();
    if (spare.length && kindOf(spare[0]) === kinds[index]) morph(spare.shift(), child);
    else parent.insertBefore(child, spare[0] ?? null);
  });
  for (const node of spare) node.remove();
}

// Rows may change places, so nothing moves under a selection, a question or a pointed-at button.
function isBusy() {
  return (
    !getSelection().isCollapsed ||
    byId("confirm").open ||
    Boolean(document.querySelector("main select:focus, main td .action:hover"))
  );
}

async function load(path, id) {
  // With the origin, since fetch refuses an address that has a password in it.
  const reply = await fetch(location.origin + path, { signal: AbortSignal.timeout(PATIENCE_MS) });
  const page = new DOMParser().parseFromString(await reply.text(), "text/html");
  return [reply, page.getElementById(id)];
}

// A part that may take seconds comes from another page, so that this one needn't wait for it.
async function fillSlowPart(part) {
  const [, template] = await load(part.dataset.source, part.id).catch(() => []);
  if (!template) part.textContent = part.dataset.failure;
  else if (!isBusy()) part.replaceChildren(template.content);
}

let shownAt = new Date();

async function refresh(isForced = false) {
  let trouble = "";
  try {
    const [reply, fresh] = await load(location.pathname + location.search, "main");
    if (!fresh || !(reply.ok || isForced)) {
      trouble = `The broker answered ${reply.status} ${reply.statusText}.`;
    } else if (isForced || !isBusy()) {
      morph(byId("main"), fresh);
      shownAt = new Date();
    }
  } catch {
    trouble = "The broker doesn't answer.";
  }
  byId("stale").textContent = trouble && `${trouble} This page is from ${shownAt.toLocaleTimeString()}.`;
  byId("stale").hidden = !trouble;
}

function keepFresh(button) {
  const isOn = () => button.getAttribute("aria-pressed") === "true";
  const turn = (on) => {
    button.setAttribute("aria-pressed", on);
    button.textContent = on ? "Live" : "Paused";
    stored("sessionStorage", "paused", on ? null : "yes");
  };
  turn(!stored("sessionStorage", "paused"));
  button.addEventListener("click", () => turn(!isOn()));
  const repeat = (work, everyMs) =>
    setTimeout(async () => {
      if (isOn() && !document.hidden && !isBusy()) await work();
      repeat(work, everyMs);
    }, everyMs);
  repeat(refresh, button.dataset.everyS * 1000);
  for (const part of document.querySelectorAll("[data-source]")) {
    fillSlowPart(part).then(() => repeat(() => fillSlowPart(part), SLOW_PART_MS));
  }
}

let toastTimer;

// A failure stays until it is clicked.
function toast(text, tone) {
  Object.assign(byId("toast"), { textContent: text, className: tone, hidden: false });
  clearTimeout(toastTimer);
  if (tone === "good") toastTimer = setTimeout(() => (byId("toast").hidden = true), TOAST_MS);
}

function isConfirmed(question, button) {
  const dialog = byId("confirm");
  byId("question").textContent = question;
  byId("confirmed").textContent = button.textContent;
  byId("confirmed").className = button.classList.contains("bad") ? "bad" : "primary";
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.addEventListener("close", () => resolve(dialog.returnValue === "yes"), { once: true });
  });
}

async function act(form) {
  // The body stays text, since a JavaScript number can't hold every offset.
  const { api, body, question, done, unfinished, then } = form.dataset;
  const button = form.querySelector("button");
  if (!(await isConfirmed(question, button))) return;
  const headers = { "Content-Type": "application/json" };
  if (document.body.dataset.tenant) headers["Siltmq-Tenant"] = document.body.dataset.tenant;
  button.disabled = true;
  try {
    const reply = await fetch(location.origin + api, { method: "POST", headers, body });
    const answer = await reply.json();
    if (!reply.ok) return toast(answer.detail ?? `The broker answered ${reply.status}.`, "bad");
    const isPartial = answer.is_complete === false;
    const wording = isPartial ? `${unfinished} ${done}` : done;
    const text = wording.replace(/\{(\w+)\}/g, (whole, name) => answer[name] ?? whole);
    if (then) {
      stored("sessionStorage", "toast", text);
      return location.assign(then);
    }
    await refresh(true);
    toast(text, isPartial ? "warn" : "good");
  } catch {
    toast("The broker didn't answer, so this may or may not have been done.", "bad");
  } finally {
    button.disabled = false;
  }
}

document.addEventListener("input", ({ target }) => target.form?.setAttribute("data-edited", ""));

document.addEventListener("submit", (event) => {
  if (!event.target.dataset.api) return;
  event.preventDefault();
  act(event.target);
});

document.addEventListener("DOMContentLoaded", () => {
  byId("theme").addEventListener("click", switchTheme);
  byId("toast").addEventListener("click", () => (byId("toast").hidden = getSelection().isCollapsed));
  if (byId("live")) keepFresh(byId("live"));
  const pages = document.querySelector(".side nav");
  pages.scrollLeft = (pages.querySelector("[aria-current]")?.offsetLeft ?? 0) - pages.clientWidth / 3;
  const left = stored("sessionStorage", "toast");
  stored("sessionStorage", "toast", null);
  if (left) toast(left, "good");
});
