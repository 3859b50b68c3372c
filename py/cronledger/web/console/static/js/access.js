// The setup link's token is its fragment. It leaves the address bar, and outlasts a change of language.
function takeSetupLink() {
  const place = document.getElementById("setup-link");
  if (!place) return;
  const field = place.querySelector("input");
  if (location.hash.length > 8) {
    field.value = location.hash.slice(1);
    sessionStorage.setItem("link", field.value);
    history.replaceState(null, "", location.pathname + location.search);
  } else if (field.hasAttribute("aria-invalid")) {
    return sessionStorage.removeItem("link");
  }
  if (!field.value) field.value = sessionStorage.getItem("link") ?? "";
  place.hidden = Boolean(field.value);
}

function takeOwnZone(field) {
  const zone = Intl.DateTimeFormat().resolvedOptions().timeZone;
  if ([...field.options].some(({ value }) => value === zone)) field.value = zone;
}

// Over plain HTTP there is no navigator.clipboard, and execCommand works everywhere.
function offerCopying(button) {
  const label = button.textContent;
  button.hidden = false;
  button.addEventListener("click", async () => {
    getSelection().selectAllChildren(document.getElementById(button.dataset.copies));
    button.textContent = document.execCommand("copy") ? button.dataset.done : button.dataset.failed;
    await pause(3000);
    button.textContent = label;
  });
}

// A one-time code or link works once, so the second half of a double tap would be refused.
function sendOnce(form) {
  let sentAt = -Infinity;
  addEventListener("pageshow", () => (sentAt = -Infinity));
  form.addEventListener("submit", (event) => {
    if (event.timeStamp - sentAt < 5000) event.preventDefault();
    else sentAt = event.timeStamp;
  });
}

all("[data-copies]").forEach(offerCopying);
new Set(all("[autocomplete$=-password]").map((field) => field.form)).forEach(sendOnce);
addEventListener("hashchange", takeSetupLink);
takeSetupLink();
all("[data-takes-own-zone]").forEach(takeOwnZone);
