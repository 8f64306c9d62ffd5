// Each row of boxes is a level of the model's modules, and the lowest box of a column is a kind of operator.
const ROW_REM = 1.55, NARROWEST = 0.0015;

function moduleTree(rows, merged) {
  const node = (name, parent) => ({name, parent, children: new Map(), base: 0, head: 0, size: 0, moved: 0, calls: 0});
  const root = node("all", null);
  for (const row of rows) {
    const path = row.path.reduce((names, name) => (
      /^\d+$/.test(name) && names.length ? [...names.slice(0, -1), `${names.at(-1)}.${merged ? "*" : name}`] : [...names, name]
    ), []);
    let at = root;
    for (const name of path) {
      if (!at.children.has(name)) at.children.set(name, node(name, at));
      at = at.children.get(name);
    }
    const key = `\n${row.name}`, cost = row.head ?? row.base;
    if (!at.children.has(key)) at.children.set(key, {...node(row.name, at), row, largest: cost});
    const leaf = at.children.get(key);
    if (cost > leaf.largest) Object.assign(leaf, {row, largest: cost});
    for (let each = leaf; each; each = each.parent) {
      each.base += row.base ?? 0;
      each.head += row.head ?? 0;
      each.calls += row.head === null ? 0 : 1;
    }
  }
  const settle = each => {
    each.children = [...each.children.values()];
    each.children.forEach(settle);
    const sum = key => each.children.reduce((total, child) => total + child[key], 0);
    each.size = each.row ? Math.max(each.base, each.head) : sum("size");
    each.moved = each.row ? Math.abs(each.head - each.base) : sum("moved");
    // A module that holds nothing but one other needs no row of its own.
    while (each.parent && each.children.length === 1 && !each.children[0].row) {
      each.name += `.${each.children[0].name}`;
      each.children = each.children[0].children;
      for (const child of each.children) child.parent = each;
    }
  };
  settle(root);
  return root;
}

function drawModules(holder) {
  if (holder.querySelector(".boxes")) return;
  const rows = rowsOf(holder.dataset.case), unit = holder.dataset.unit;
  const paired = rows.some(row => row.base !== null);
  const add = (parent, tag, className, text) => (
    Object.assign(parent.appendChild(document.createElement(tag)), {className, textContent: text ?? ""})
  );
  const bar = add(holder, "div", "toolbar"), trail = add(bar, "span", "trail");
  const boxes = add(holder, "div", "boxes"), readout = add(holder, "p", "readout");
  const option = (text, checked) => {
    const label = add(bar, "label", ""), box = Object.assign(add(label, "input", ""), {type: "checkbox", checked});
    label.append(` ${text}`);
    box.onchange = () => show(tree());
    return box;
  };
  const repeats = rows.some(row => row.path.slice(1).some(name => /^\d+$/.test(name)));
  const merged = repeats && option("Merge numbered layers", true);
  const byChange = paired && option("Size by change", false);
  const tree = () => moduleTree(rows, merged && merged.checked);
  const line = each => each.parent ? [...line(each.parent), each] : [each];
  const percent = part => `${(100 * part).toFixed(Math.abs(part) < 0.095 ? 1 : 0)}%`;

  function describe(each) {
    const [root, ...below] = line(each), modules = below.filter(one => !one.row).map(one => one.name).join(".");
    const was = each.row?.was ? ` (was ${each.row.was})` : "";
    const name = each.row ? `${each.name}${was}${modules && ` in ${modules}`}` : modules || "The whole model";
    const figures = paired
      ? `${amount(each.base, unit)} → ${amount(each.head, unit)} (${amount(each.head - each.base, unit, true)})`
      : `${amount(each.head, unit)}, ${percent(each.head / root.head)}`;
    const calls = `${each.calls} ${each.calls === 1 ? "call" : "calls"}${each.row?.outside ? " outside the delegate" : ""}`;
    const source = each.row?.source ? `. ${each.calls > 1 ? "Largest" : "Source"}: ${each.row.source}` : "";
    return `${name}: ${figures}, ${calls}${source}`;
  }

  function show(top) {
    const width = each => byChange && byChange.checked ? each.moved : each.size;
    let depth = 0;
    boxes.replaceChildren();
    const place = (each, left, level) => {
      const part = width(each) / width(top);
      if (!(part >= NARROWEST)) return;
      const change = each.head - each.base, root = line(each)[0];
      const figure = paired ? amount(change, unit, true) : percent(each.head / root.head);
      const box = add(boxes, "button", "", part > 0.02 ? `${each.name} ${figure}` : "");
      box.style.cssText = `left:${100 * left}%;width:${100 * part}%;top:${level * ROW_REM}rem`;
      if (paired) {
        const strength = Math.round(70 * Math.abs(change) / (Math.max(each.base, each.head) || 1));
        box.style.backgroundColor = `color-mix(in srgb, var(${change > 0 ? "--worse" : "--better"}) ${strength}%, var(--box))`;
      } else if (each.row) box.classList.add(`c${CATEGORIES.indexOf(each.row.category)}`);
      box.classList.toggle("outside", Boolean(each.row?.outside));
      box.setAttribute("aria-label", describe(each));
      box.onmouseenter = box.onfocus = () => { readout.textContent = describe(each); };
      box.onclick = () => show(each === top ? top.parent ?? top : each.row ? each.parent : each);
      depth = Math.max(depth, level + 1);
      for (const child of [...each.children].sort((a, b) => width(b) - width(a))) {
        place(child, left, level + 1);
        left += width(child) / width(top);
      }
    };
    place(top, 0, 0);
    boxes.style.height = `${depth * ROW_REM}rem`;
    readout.textContent = describe(top);
    trail.replaceChildren();
    for (const each of line(top)) add(trail, "button", "", each.name).onclick = () => show(each);
  }
  show(tree());
}
