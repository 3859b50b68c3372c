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

function countChosenRows({ target }) {
  const bar = document.getElementById("chosen-rows");
  if (!bar) return;
  const boxes = (within) => all("[name=row][form=chosen-rows]", within);
  const everything = document.getElementById("all-rows");
  if (target === everything || target.matches?.("[data-chooses-rows]")) {
    for (const box of boxes(target.closest(".accounts") ?? document)) box.checked = target.checked;
  }
  for (const head of all("[data-chooses-rows]")) {
    head.checked = boxes(head.closest(".accounts")).every((box) => box.checked);
  }
  const count = boxes(document).filter((box) => box.checked).length;
  if (everything && count < boxes(document).length) everything.checked = false;
  showCount(bar, everything?.checked ? everything.value.split(",").length : count);
}

// A button brings its page back where it was only if the address is the one that the server knows.
function showChangedRow() {
  if (!document.querySelector(".accounts")) return;
  const { value: address } = document.getElementById("act").elements.back;
  document.querySelector(".accounts :target")?.scrollIntoView({ block: "center" });
  history.replaceState(null, "", address);
}

document.addEventListener("keydown", (event) => {
  if (event.key === "Enter" && event.target.closest("[data-ignores-enter]")) event.preventDefault();
});

document.addEventListener("change", countChosenRows);
addEventListener("pageshow", countChosenRows);
addEventListener("load", showChangedRow);
countChosenRows({ target: document });
