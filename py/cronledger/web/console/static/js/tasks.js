function previewSchedule(field) {
  let newest = 0;
  field.form.addEventListener("input", async ({ target }) => {
    if (!["schedules", "timezone"].includes(target.name)) return;
    const mine = ++newest;
    await pause(250);
    if (mine !== newest) return;
    const query = new URLSearchParams({ schedules: field.value, timezone: field.form.timezone.value });
    const html = await ask(`${field.dataset.previews}?${query}`);
    if (html && mine === newest) {
      document.getElementById("preview").replaceChildren(...parsed(html).getElementById("preview").children);
    }
  });
}

function countChosen() {
  const bulk = document.getElementById("bulk");
  if (!bulk) return;
  const count = all("[name=task][form=bulk]:checked").length;
  const everything = bulk.elements.everything;
  if (everything && count < all("[name=task][form=bulk]").length) everything.checked = false;
  if (everything) everything.parentElement.hidden = count < all("[name=task][form=bulk]").length;
  showCount(bulk, everything?.checked ? everything.value : count);
}

document.addEventListener("change", ({ target }) => {
  if (target.matches("[data-chooses-all]")) {
    for (const box of all("[name=task][form=bulk]")) box.checked = target.checked;
  }
  countChosen();
});

addEventListener("pageshow", countChosen);
document.addEventListener("renewed", countChosen);
all("[data-previews]").forEach(previewSchedule);
