// What plain HTML cannot do. Every page can be read, and every form sent, without it.
"use strict";

const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
const parsed = (html) => new DOMParser().parseFromString(html, "text/html");

// Fetches a text. If there is no answer, it returns null and the page says so.
async function ask(url, options = {}) {
  const response = await fetch(url, { headers: { "X-Refresh": "1" }, ...options }).catch(() => null);
  const hasSessionEnded = Boolean(response?.redirected);
  if (hasSessionEnded && !document.querySelector(".form")) location.reload();
  const isAnswered = Boolean(response?.ok) && !hasSessionEnded;
  document.getElementById("offline").hidden = isAnswered || hasSessionEnded;
  return isAnswered ? response.text().catch(() => null) : null;
}

// Fetches a page once this tab is in sight. Returns null if there is no answer.
async function fetchPage(url) {
  while (document.hidden) await pause(500);
  const html = await ask(url);
  return html ? parsed(html) : null;
}

// Shows how many are ticked in a bar of actions, and hides the bar while none is.
function showCount(bar, count) {
  for (const output of all("output", bar)) output.value = count;
  bar.classList.toggle("is-idle", count === 0);
}

function showEnds(within) {
  for (const log of all("[data-shows-end]", within)) log.scrollTop = log.scrollHeight;
}

// A part is not refreshed while it has an open question, a press, a selection or typed text.
function isInUse(part) {
  const selection = getSelection();
  const hasSelectedText = !selection.isCollapsed && selection.containsNode(part, true);
  const fields = all("textarea, input:not([type=checkbox], [type=radio])", part);
  const hasTypedText = fields.some((field) => field.value !== field.defaultValue);
  return hasSelectedText || hasTypedText || part.querySelector(".confirm[open], :active");
}

// A part's controls, each under a name that it also has in a fresh copy.
function controlsOf(part) {
  const controls = new Map();
  for (const control of all("a, button, input, select, textarea, summary, [tabindex]", part)) {
    const marks = ["id", "name", "value", "href", "formaction"].map((name) => control.getAttribute(name));
    let name = [control.tagName, ...marks, control.matches("summary") && control.textContent].join();
    while (controls.has(name)) name += "+";
    controls.set(name, control);
  }
  return controls;
}

// Replaces a part with its fresh copy, and keeps the ticks, the open sections and the focus.
function renew(part, fresh) {
  const freshControls = controlsOf(fresh);
  let focused;
  for (const [name, control] of controlsOf(part)) {
    const freshControl = freshControls.get(name);
    if (!freshControl) continue;
    if (control.matches("input")) freshControl.checked = control.checked;
    if (control.matches("summary")) freshControl.parentElement.open = control.parentElement.open;
    if (control === document.activeElement) focused = freshControl;
  }
  if (fresh.isEqualNode(part)) return;
  part.replaceWith(fresh);
  focused?.focus({ preventScroll: true });
  showEnds(fresh);
  document.dispatchEvent(new Event("renewed"));
}

// A part with data-live is fetched again after that many seconds.
async function refresh() {
  let parts;
  while ((parts = all("[data-live]")).length) {
    await pause(Math.min(...parts.map((part) => part.dataset.live)) * 1000);
    const page = await fetchPage(location.href);
    for (const part of page ? parts : []) {
      const fresh = page.getElementById(part.id);
      if (fresh && !isInUse(part)) renew(part, fresh);
    }
  }
}

// The second half of a double click must not press the button that the first has put there.
async function ignoreSecondClick() {
  document.body.classList.add("is-settling");
  await pause(500);
  document.body.classList.remove("is-settling");
}

// After a button, its page comes back where it was.
function restorePlace() {
  const [path, top] = JSON.parse(sessionStorage.getItem("place") ?? "[]");
  sessionStorage.removeItem("place");
  if (path === location.href) scrollTo(0, top);
}

document.addEventListener("submit", ({ target }) => {
  if (!target.matches(".form, .filters")) {
    sessionStorage.setItem("place", JSON.stringify([location.href, scrollY]));
  }
});

document.addEventListener("click", (event) => {
  const button = event.target.closest("button");
  if (event.target.closest(".confirm > summary")) ignoreSecondClick();
  if (button?.matches("[data-closes]")) button.closest("details").open = false;
  if (button?.matches("[data-dismisses]")) button.parentElement.remove();
  for (const menu of all("details.switch[open]")) menu.open = menu.contains(event.target);
});

document.addEventListener("keydown", ({ key }) => {
  if (key === "Escape") for (const open of all(".confirm[open], .switch[open]")) open.open = false;
});

document.addEventListener("change", ({ target }) => {
  if (target.matches("[data-submits]")) target.form.submit();
});

if (document.querySelector(".notice")) ignoreSecondClick();
restorePlace();
showEnds(document);
refresh();
