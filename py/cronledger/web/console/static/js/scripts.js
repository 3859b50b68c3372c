// Stop leaves the page alone, since the editor may hold what has not been saved.
document.addEventListener("submit", (event) => {
  const button = event.submitter;
  if (!button?.closest("#script-run")) return;
  event.preventDefault();
  button.disabled = true;
  const sent = { method: "POST", body: new URLSearchParams(new FormData(event.target)), redirect: "manual" };
  fetch(button.formAction, sent).catch(() => (button.disabled = false));
});

// After "Save and run" the editor is where it was.
for (const editor of all(".workbench textarea")) {
  const path = new URLSearchParams(location.search).get("path");
  const [of, top, caret] = JSON.parse(sessionStorage.getItem("editor") ?? "[]");
  if (of === path) {
    editor.setSelectionRange(caret, caret);
    editor.scrollTop = top;
  }
  editor.form.addEventListener("submit", () => {
    sessionStorage.setItem("editor", JSON.stringify([path, editor.scrollTop, editor.selectionStart]));
  });
}
