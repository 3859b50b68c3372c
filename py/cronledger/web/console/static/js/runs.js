const MOST_LOG_CHARACTERS = 400000;

async function follow(log) {
  let end = Number(log.dataset.end);
  for (;;) {
    const answer = await ask(`${log.dataset.follows}?start=${end}`);
    const piece = answer ? JSON.parse(answer) : { isLive: true };
    if (piece.text) {
      const wasAtTheEnd = log.scrollHeight - log.scrollTop - log.clientHeight < 40;
      log.append(piece.start === end ? piece.text : `\n… ${log.dataset.gap} …\n${piece.text}`);
      if (log.textContent.length > MOST_LOG_CHARACTERS) {
        log.textContent = `… ${log.dataset.gap} …\n${log.textContent.slice(-MOST_LOG_CHARACTERS / 2)}`;
      }
      if (wasAtTheEnd) log.scrollTop = log.scrollHeight;
    }
    end = piece.end ?? end;
    if (!piece.isBehind) {
      if (!piece.isLive) return;
      await pause(1000);
    }
  }
}

all("[data-follows]").forEach(follow);
