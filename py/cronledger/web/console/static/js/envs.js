async function reveal(button) {
  const field = document.getElementById(button.dataset.fills);
  const isField = field?.value === ""; // what has been typed stays
  const place = isField ? field : document.getElementById(button.dataset.reveals);
  if (!isField && !place.hidden) return conceal(place);
  const body = new FormData(document.getElementById("act"));
  const html = await ask(button.getAttribute("formaction"), { method: "POST", body });
  if (!html) return;
  place[isField ? "value" : "textContent"] = parsed(html).getElementById("value").textContent;
  place.hidden = false;
}

function conceal(place) {
  place.textContent = "";
  place.hidden = true;
}

document.addEventListener("click", (event) => {
  const button = event.target.closest("button[data-reveals]");
  if (!button) return;
  event.preventDefault();
  reveal(button);
});

addEventListener("pagehide", () => all("[id^=value-]").forEach(conceal));
