// Keeps a served page up to date, and filters a saved one. Pages can be read without it.
"use strict";

const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const live = document.getElementById("live");

document.addEventListener("keydown", (event) => {
  const box = document.getElementById("filter");
  if (!box || event.key !== "/" || event.target.matches("input, select")) return;
  event.preventDefault();
  box.select();
});

document.addEventListener("click", async ({ target }) => {
  if (!target.matches(".copy")) return;
  await navigator.clipboard.writeText(target.previousElementSibling.textContent);
  target.classList.add("done");
});

// On a phone a table has no row of headings, so each cell that needs one gets its own.
function labelCells(page) {
  for (const table of all("table", page)) {
    table.className = "labelled";
    const headings = all("th", table).map((each) => each.textContent);
    for (const cell of all("td:not(:first-child, .words)", table)) {
      const speaks = ["Verdict", "Outcome", "Condition", "Result", "Time"].includes(headings[cell.cellIndex]);
      if (!speaks) cell.dataset.heading = headings[cell.cellIndex];
    }
  }
  return page;
}

// Text that is part of a minion's name keeps what concerns such minions. Any other text keeps the
// rows that hold it.
function filter(text) {
  const holds = (element) => element.textContent.toLowerCase().includes(text);
  const minions = ".names li:not(.rest), .minion";
  const byMinion = text !== "" && all(minions).some(holds);
  document.body.classList.toggle("filtered", byMinion);
  for (const name of all(".names li:not(.rest)")) name.hidden = byMinion && !holds(name);
  for (const part of all(".row, .variant, .group, .first, tbody tr")) {
    const whole = part.closest(".row, .group, tr");
    part.hidden = byMinion ? !all(minions, part).some(holds) : !holds(whole);
  }
}

function sayAges() {
  for (const time of all("time")) {
    const seconds = Math.max(0, (Date.now() - Date.parse(time.dateTime)) / 1000);
    const [size, unit] = [[86400, "d"], [3600, "h"], [60, "m"]].find(([size]) => seconds >= 2 * size) ?? [1, "s"];
    const age = `${Math.floor(seconds / size)}${unit} ago`;
    time.title = time.dateTime;
    if (time.textContent !== age) time.textContent = age;
  }
}

// Makes `shown` like `fresh` with the least change, so that the focus, the selection, what is typed
// and what is unfolded all stay.
function update(shown, fresh) {
  if (shown.nodeType === Node.TEXT_NODE) {
    if (shown.data !== fresh.data) shown.data = fresh.data;
    return;
  }
  for (const name of new Set([...shown.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === "open" || value === shown.getAttribute(name)) continue;
    if (value === null) shown.removeAttribute(name);
    else shown.setAttribute(name, value);
  }
  if (shown.matches("time")) return;
  const wanted = new Set([...fresh.children].map((child) => child.id));
  for (const child of [...shown.children]) if (child.id && !wanted.has(child.id)) child.remove();
  const byId = new Map([...shown.children].map((child) => [child.id, child]));
  let next = shown.firstChild;
  for (const child of [...fresh.childNodes]) {
    const kept = child.id ? byId.get(child.id) : next?.nodeName === child.nodeName && !next.id && next;
    if (kept) update(kept, child);
    if (kept === next) next = next.nextSibling;
    else shown.insertBefore(kept || child, next);
  }
  while (next) [next] = [next.nextSibling, next.remove()];
}

function say(tone, text) {
  live.className = tone;
  if (live.textContent !== text) live.textContent = text;
  document.body.classList.toggle("stale", tone !== "ok");
}

// The next poll comes soon, or once a hidden page is shown again.
function pause() {
  return new Promise((resume) => {
    document.onvisibilitychange = resume;
    setTimeout(resume, document.hidden ? 10000 : 800);
  });
}

async function follow() {
  for (let version; ; await pause()) {
    try {
      const headers = version ? { "If-None-Match": version } : {};
      const address = location.href;
      const reply = await fetch(address, { headers, cache: "no-store", signal: AbortSignal.timeout(10000) });
      if (reply.status === 401) return location.reload();
      if (address !== location.href) continue;
      const away = reply.headers.get("Jobcache-Store") === "away";
      if (!away && (reply.status >= 500 || reply.status === 429)) throw new Error(reply.statusText);
      if (!away && reply.status !== 304) {
        const page = new DOMParser().parseFromString(await reply.text(), "text/html");
        update(document.querySelector("main"), labelCells(page).querySelector("main"));
        document.title = page.title;
        version = reply.headers.get("ETag");
      }
      if (away) say("failed", "The store is away. This page is out of date.");
      else say("ok", "Live");
    } catch {
      say("failed", "The server is away. This page is out of date.");
    }
    sayAges();
  }
}

labelCells(document);
if (live) {
  sayAges();
  follow();
  // The next poll asks for the new address.
  document.addEventListener("input", ({ target }) => {
    if (target.form?.id === "search") history.replaceState(null, "", `?${new URLSearchParams(new FormData(target.form))}`);
  });
} else if (document.getElementById("search")) {
  const box = document.getElementById("filter");
  box.form.hidden = false;
  box.form.addEventListener("submit", (event) => event.preventDefault());
  box.addEventListener("input", () => filter(box.value.trim().toLowerCase()));
}
