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

addEventListener("hashchange", takeSetupLink);
takeSetupLink();
all("[data-takes-own-zone]").forEach(takeOwnZone);
