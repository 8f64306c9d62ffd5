const sites = JSON.parse(document.getElementById("sites").textContent);
const TITLES = ["Order", "Operator", "Category", "Source", "Base", "Head", "Change"];
const [ORDER, OPERATOR, BASE, HEAD, CHANGE] = [0, 1, 4, 5, 6];

function amount(value, unit, signed) {
  if (value === null) return "-";
  const sign = signed && value > 0 ? "+" : "";
  const [name, size] = [["s", 1e9], ["ms", 1e6], ["µs", 1e3]].find(([, size]) => Math.abs(value) >= size) || ["ns", 1];
  if (unit === "count") return sign + Math.round(value).toLocaleString("en");
  return `${sign}${Number((value / size).toPrecision(3))} ${name}`;
}

function rowsOf(place) {
  return sites[place].map(([name, was, category, source, base, head, path, outside]) => (
    {name, was, category, source, base, head, path, outside}
  ));
}

function fill(details) {
  if (details.open) details.querySelectorAll(".modules").forEach(drawModules);
  const holder = details.querySelector(".sites");
  if (!details.open || !holder || holder.querySelector("table")) return;
  const rows = rowsOf(details.dataset.case).map(({name, was, category, source, base, head}, index) => (
    {was, cells: [index + 1, name, category, source, base, head, (head ?? 0) - (base ?? 0)]}
  ));
  const paired = rows.some(row => row.cells[BASE] !== null);
  const columns = [...TITLES.keys()].filter(column => paired || (column !== BASE && column !== CHANGE));
  const isFigure = column => column === ORDER || column >= BASE;
  const table = holder.appendChild(document.createElement("table"));
  const [top, body] = [table.createTHead().insertRow(), table.createTBody()];
  for (const row of rows) {
    row.element = document.createElement("tr");
    for (const column of columns) {
      const [cell, value] = [row.element.insertCell(), row.cells[column]];
      cell.textContent = column >= BASE ? amount(value, details.dataset.unit, column === CHANGE) : value;
      cell.className = isFigure(column) ? "figure" : "";
      if (column === OPERATOR && row.was) cell.append(`, was ${row.was}`);
    }
  }
  for (const column of columns) {
    const heading = top.appendChild(document.createElement("th"));
    const button = heading.appendChild(document.createElement("button"));
    heading.className = isFigure(column) ? "figure" : "";
    button.textContent = TITLES[column];
    button.onclick = () => {
      const before = heading.getAttribute("aria-sort");
      const down = before ? before === "ascending" : column >= BASE;
      for (const other of top.cells) other.removeAttribute("aria-sort");
      heading.setAttribute("aria-sort", down ? "descending" : "ascending");
      const rising = (a, b) => isFigure(column) ? (a ?? -1) - (b ?? -1) : a.localeCompare(b, "en", {numeric: true});
      rows.sort((a, b) => (down ? -1 : 1) * rising(a.cells[column], b.cells[column]));
      body.replaceChildren(...rows.map(row => row.element));
    };
    if (column === (paired ? CHANGE : HEAD)) button.click();
  }
}

document.querySelectorAll("section > .modules").forEach(drawModules);
for (const details of document.querySelectorAll("details")) {
  details.addEventListener("toggle", () => fill(details));
  fill(details);
}
for (const link of document.querySelectorAll("a[href^='#case-']")) {
  link.addEventListener("click", () => { document.querySelector(link.hash).open = true; });
}
