// The filter, and the grid's keys. The page can be read without them. Text is never made markup.
"use strict";
const MOST_NAMED_CELLS = 60; // As in grid.cpp.
const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const filter = document.getElementById("filter");
const cells = all(".group li");
const names = cells.map((cell) => cell.textContent.toLowerCase());

// The places in the grid of the minions that a list of names stands for.
function placesOf(list) {
  const bitmap = atob(list.dataset.minions);
  const places = [];
  for (let place = 0; place < bitmap.length * 8; place++) {
    if ((bitmap.charCodeAt(place >> 3) >> (place & 7)) & 1) places.push(place);
  }
  return places;
}

const rows = all(".row").map((row) => ({
  row,
  title: (row.querySelector("b")?.textContent ?? "").toLowerCase(),
  text: row.textContent.toLowerCase(),
  places: all(".names", row).flatMap(placesOf).filter((place) => place in cells),
}));

// A row stays if it has the text, or a minion whose name does. "In quotes" is one whole name.
function applyFilter() {
  const query = filter.value.trim().toLowerCase();
  const whole = /^"(.*)"$/.exec(query)?.[1];
  const shown = names.map((name) => (whole ? name === whole : name.includes(query)));
  const named = shown.includes(true);
  for (const { row, title, text, places } of rows) {
    const hasText = whole ? title === whole : text.includes(query);
    row.hidden = !hasText && !(named && places.some((place) => shown[place]));
    if (hasText && !named) for (const place of places) shown[place] = true;
  }
  cells.forEach((cell, place) => (cell.hidden = !shown[place]));
  for (const group of all(".group")) {
    const count = all("li:not([hidden])", group).length;
    const label = group.querySelector("h3 span");
    label.dataset.total ??= label.textContent;
    label.textContent = (query ? `${count.toLocaleString("en")} of ` : "") + label.dataset.total;
    group.hidden = query !== "" && count === 0;
    group.querySelector("ul").classList.toggle("dense", count > MOST_NAMED_CELLS);
  }
  for (const more of all(".more")) {
    more.open = more.firstChild.hidden = query !== "";
  }
  for (const section of all("section")) {
    const parts = all(".row, .group", section);
    section.hidden = query !== "" && parts.every((part) => part.hidden) &&
      !(parts.length && section.querySelector(":scope > .left-out"));
  }
  const kept = rows.filter(({ row }) => !row.hidden).length;
  document.querySelector("#search output").value =
    query && `Rows: ${kept} of ${rows.length}. Minions: ${shown.filter(Boolean).length}.`;
  enterAt(cells.find((cell) => !cell.hidden));
}

function filterBy(value) {
  filter.value = value;
  applyFilter();
}

// The whole grid is one stop for the Tab key.
let entrance;
function enterAt(cell) {
  entrance?.removeAttribute("tabindex");
  entrance = cell;
  if (cell) cell.tabIndex = 0;
}

function neighbour(cell, key) {
  const visible = cells.filter((each) => !each.hidden);
  const at = visible.indexOf(cell);
  if (key !== "ArrowUp" && key !== "ArrowDown") {
    return visible[{ ArrowLeft: at - 1, ArrowRight: at + 1, Home: 0, End: visible.length - 1 }[key]];
  }
  const ahead = key === "ArrowDown" ? visible.slice(at) : visible.slice(0, at).reverse();
  const top = ahead.find((each) => each.offsetTop !== cell.offsetTop)?.offsetTop;
  const distance = (each) => Math.abs(each.offsetLeft - cell.offsetLeft);
  return ahead.filter((each) => each.offsetTop === top).sort((a, b) => distance(a) - distance(b))[0];
}

const grid = document.getElementById("minions");
if (grid) {
  const readout = grid.appendChild(Object.assign(document.createElement("p"), { id: "readout" }));
  const onCell = (type, act) =>
    grid.addEventListener(type, (event) => event.target.matches("li") && act(event.target, event));
  const choose = (cell) => {
    const value = `"${cell.textContent}"`;
    filterBy(filter.value === value ? "" : value);
    enterAt(cell);
    cell.focus();
  };
  for (const type of ["mouseover", "focusin"]) onCell(type, (cell) => (readout.textContent = cell.title));
  for (const type of ["mouseleave", "focusout"]) grid.addEventListener(type, () => readout.replaceChildren());
  onCell("click", choose);
  onCell("keydown", (cell, event) => {
    if (event.key === "Enter") return choose(cell);
    const next = neighbour(cell, event.key);
    if (!next) return;
    event.preventDefault();
    enterAt(next);
    next.focus();
  });
}

for (const button of all(".names button")) {
  button.addEventListener("click", () => {
    const list = button.parentNode;
    const chip = (textContent) => Object.assign(document.createElement("span"), { textContent });
    const places = placesOf(list);
    const known = places.filter((place) => place in cells);
    list.replaceChildren(...known.map((place) => chip(cells[place].textContent)));
    if (known.length < places.length) list.append(`and ${places.length - known.length} left out`);
  });
}
for (const link of all(".tiles a")) link.addEventListener("click", () => filterBy(""));
document.addEventListener("keydown", (event) => {
  if (event.key === "Escape") filterBy("");
  if (event.key !== "/" || event.target === filter) return;
  event.preventDefault();
  filter.focus();
});
filter.addEventListener("input", applyFilter);
filter.parentNode.hidden = false;
applyFilter();
