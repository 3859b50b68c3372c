// A link to one setting has a fragment, with which a browser ignores autofocus on the bad field.
if (location.hash.startsWith("#f-") && document.querySelector("[aria-invalid]")) {
  addEventListener("pageshow", () => document.querySelector("[aria-invalid]").focus());
}
