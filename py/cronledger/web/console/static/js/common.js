// What plain HTML cannot do. Every page can be read, and every form sent, without it.
"use strict";

const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
const parsed = (html) => new DOMParser().parseFromString(html, "text/html");

// Null if there is no answer, which the page then says.
async function ask(url, options = {}) {
  const response = await fetch(url, { headers: { "X-Refresh": "1" }, ...options }).catch(() => null);
  const hasSessionEnded = Boolean(response?.redirected);
  if (hasSessionEnded && !document.querySelector(".form")) location.reload();
  const isAnswered = Boolean(response?.ok) && !hasSessionEnded;
  document.getElementById("offline").hidden = isAnswered || hasSessionEnded;
  return isAnswered ? response.text().catch(() => null) : null;
}

function showEnds(within) {
  for (const log of all("[data-shows-end]", within)) log.scrollTop = log.scrollHeight;
}

// Only what cannot be carried over holds a part still: a question, a press, a selection or typing.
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

// The ticks, the open sections and the focus stay as they were.
function renew(part, fresh) {
  const twins = controlsOf(fresh);
  let focused;
  for (const [name, control] of controlsOf(part)) {
    const twin = twins.get(name);
    if (!twin) continue;
    if (control.matches("input")) twin.checked = control.checked;
    if (control.matches("summary")) twin.parentElement.open = control.parentElement.open;
    if (control === document.activeElement) focused = twin;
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
    while (document.hidden) await pause(500);
    const html = await ask(location.href);
    const page = html && parsed(html);
    for (const part of page ? parts : []) {
      const fresh = page.getElementById(part.id);
      if (fresh && !isInUse(part)) renew(part, fresh);
    }
  }
}

// The second half of a double click must not press the button that the first has put there.
async function settle() {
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
  if (event.target.closest(".confirm > summary")) settle();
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

if (document.querySelector(".notice")) settle();
restorePlace();
showEnds(document);
refresh();
