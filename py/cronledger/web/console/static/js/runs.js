const MOST_LOG_CHARACTERS = 400000;

const isAtTheEnd = (log) => log.scrollHeight - log.scrollTop - log.clientHeight < 40;

// The line that is still being written comes again with each piece, so a progress bar moves in place.
async function follow(log) {
  const openLine = log.lastElementChild ?? log.appendChild(document.createElement("span"));
  const download = document.querySelector(".run-log #download");
  let end = Number(log.dataset.end);
  for (;;) {
    const answer = await ask(`${log.dataset.follows}?start=${end}`);
    const piece = answer ? JSON.parse(answer) : { isLive: true, openLine: openLine.textContent };
    if (piece.text || (piece.openLine ?? "") !== openLine.textContent) {
      const wasAtTheEnd = isAtTheEnd(log);
      openLine.before(piece.start === end ? piece.text : `\n… ${log.dataset.gap} …\n${piece.text}`);
      openLine.textContent = "";
      if (log.textContent.length > MOST_LOG_CHARACTERS) {
        log.replaceChildren(`… ${log.dataset.gap} …\n${log.textContent.slice(-MOST_LOG_CHARACTERS / 2)}`, openLine);
      }
      openLine.textContent = piece.openLine ?? "";
      if (wasAtTheEnd) log.scrollTop = log.scrollHeight;
      if (download) download.hidden = false;
    }
    end = piece.end ?? end;
    if (!piece.isBehind) {
      if (!piece.isLive) break;
      await pause(1000);
    }
  }
  if (download && !log.textContent) location.reload(); // the page then says why there is no log
}

// A run's log fills the screen, and so shrinks when a message appears above it.
function keepInSight(log) {
  const found = document.getElementById("found");
  if (found) log.scrollTop = found.offsetTop - log.clientHeight / 3;
  if (!log.matches("[data-shows-end]")) return;
  let height = log.clientHeight;
  new ResizeObserver(() => {
    if (log.scrollHeight - log.scrollTop - height < 40) log.scrollTop = log.scrollHeight;
    height = log.clientHeight;
  }).observe(log);
}

// Each answer is a short share of a search. The next is asked for until there is a page of lines.
async function searchOn() {
  let further;
  while ((further = document.querySelector("[data-goes-on]"))) {
    const page = await fetchPage(further.href);
    if (!page?.getElementById("matches")) return;
    document.getElementById("matches").append(...page.getElementById("matches").children);
    document.getElementById("search-end").replaceChildren(...page.getElementById("search-end").children);
  }
}

all("[data-follows]").forEach(follow);
all(".run-log > .log").forEach(keepInSight);
searchOn();
