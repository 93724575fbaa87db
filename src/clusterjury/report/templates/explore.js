// Switches groupings, redraws the map and opens rows. Users' text is only ever set as text.
"use strict";
const { groupings, rows, colours, shapes, tags, noun, file } = JSON.parse(byId("data").textContent);
const columns = rows ? rows.columns : [];
const GREY = "#c9cfd6", MOST_COMPARED = 30, MOST_NUMBERED = 40, MOST_ANSWERS = 9;
const renamed = groupings.map(() => new Map());
let shown = 0;

function byId(id) { return document.getElementById(id); }
function all(selector) { return [...document.querySelectorAll(selector)]; }
function element(name, ...children) {
  const made = document.createElement(name);
  made.append(...children);
  return made;
}
const chosen = (id) => (byId(id) && byId(id).value !== "" ? +byId(id).value : null);
const tag = (cluster) => tags[cluster] ?? String(cluster);
const nameOf = (cluster) => renamed[shown].get(cluster) || groupings[shown].names[cluster];
const titleOf = (cluster) => `${tag(cluster)}: ${nameOf(cluster)}`;
const colourOf = (cluster) => colours[cluster % colours.length];
const heading = (column) => column.name + (column.unit ? ` (${column.unit})` : "");
const widthOf = (frame) => frame.clientWidth || 500; // A hidden notebook cell has none.
const asDate = (days) => new Date(days * 864e5);

function fill(id, none, titles, value = "") {
  const options = titles.map((title, at) => new Option(title, at));
  byId(id)?.replaceChildren(...(none ? [new Option(none, "")] : []), ...options);
  if (byId(id)) byId(id).value = value;
}

function written(column, value) {
  if (value === null) return "missing";
  if (column.levels) return column.levels[value];
  if (column.type !== "date") return column.written.split("{}").join(value);
  return (asDate(value).toJSON() ?? "").slice(0, value % 1 ? 16 : 10).replace("T", " ");
}

function openRow(at) {
  const position = rows.positions[at], cluster = groupings[shown].labels[at];
  const cells = columns.map((column) =>
    element("tr", element("th", column.name), element("td", written(column, column.values[at]))));
  byId("row-name").textContent = rows.ids[at] || `${noun} ${position + 1}`;
  byId("row").lastChild.replaceChildren(
    element("p", cluster >= 0 ? `In ${groupings[shown].group} ${titleOf(cluster)}` : ""),
    element("p", rows.texts[position] ?? ""),
    element("table", ...cells));
  byId("row").showModal();
}

// A column as the values and the scale of one axis. Answers are shaken apart.
function axisOf(column, seed) {
  const label = heading(column), shake = d3.randomLcg(seed);
  if (column.levels) {
    const step = Math.ceil(column.levels.length / 12);
    const tickFormat = (at) => column.levels[at].replace(/(?<=^.{13}).{2,}/u, "…");
    return {
      values: column.values.map((value) => (value === null ? null : value + 0.6 * (shake() - 0.5))),
      scale: { label, tickFormat, ticks: d3.range(0, column.levels.length, step), domain: [-0.5, column.levels.length - 0.5] },
    };
  }
  if (column.type === "date") {
    return { values: column.values.map((days) => (days === null ? null : asDate(days))), scale: { label, type: "utc" } };
  }
  const [low, middle, high] = [0, 0.75, 1].map((share) => d3.quantile(column.values, share));
  const scale = { label, ticks: 5, tickFormat: Math.max(high, -low) >= 1e4 ? "~s" : "~f" };
  if (low < 0 || middle <= 0 || high < 15 * middle) return { values: column.values, scale };
  const powers = d3.range(Math.floor(Math.log10(middle)) - 1, Math.log10(high)).map((power) => 10 ** power);
  const stretched = { type: "symlog", constant: powers[0], ticks: [0, ...powers], label: `${label}, log scale` };
  return { values: column.values, scale: { ...scale, ...stretched } };
}

// A column's answers as colours. The rarer of many are taken together.
function answersOf(column) {
  const counts = d3.rollup(column.values, (some) => some.length, (value) => value);
  const isOrdered = column.type === "ordered", places = d3.range(column.levels.length);
  const kept = isOrdered ? places : d3.sort(places, (at) => -counts.get(at)).slice(0, MOST_ANSWERS);
  const titles = new Map([...kept.map((at) => [at, column.levels[at]]), [null, "(missing)"]]);
  const range = kept.map((_, at) => (isOrdered ? d3.interpolateViridis(0.95 - (0.9 * at) / (kept.length - 1 || 1)) : colours[at]));
  const key = kept.map((at, place) => [column.levels[at], range[place]]);
  if (kept.length < places.length) key.push(["(others)", colours.at(-1)]);
  if (counts.has(null)) key.push(["(missing)", GREY]);
  const values = column.values.map((value) => titles.get(value) ?? "(others)");
  return { values, scale: { domain: key.map(([title]) => title), range: key.map(([, colour]) => colour), legend: true } };
}

function paintOf(column) {
  if (column.levels) return answersOf(column);
  const { values, scale: { label, type, tickFormat } } = axisOf(column, 0);
  const ends = [0.02, 0.98].map((share) => d3.quantile(column.values, share));
  const domain = type === "utc" ? undefined : ends[0] < ends[1] ? ends : d3.extent(values);
  const look = { scheme: "viridis", reverse: true, clamp: true, unknown: GREY, legend: true, ticks: 4 };
  return { values, scale: { ...look, domain, tickFormat, type: type === "utc" ? type : "linear", label: heading(column) || label } };
}

const symbols = shapes.map((corners) => ({
  draw(path, area) {
    const radius = 0.7 * Math.sqrt(area);
    corners.forEach(([x, y], at) => path[at ? "lineTo" : "moveTo"](radius * x, -radius * y));
    path.closePath();
  },
}));

// Each cluster's number goes on a member near its middle, unless that would hide another number.
function numbersFor(marks, labels, place) {
  const taken = [], groups = d3.sort(d3.group(marks, (at) => labels[at]), ([cluster]) => cluster);
  for (const [, own] of groups.slice(0, MOST_NUMBERED)) {
    const middle = [0, 1].map((side) => d3.median(own, (at) => place(at)[side]));
    const apart = (at, to) => Math.hypot(place(at)[0] - to[0], place(at)[1] - to[1]);
    const free = d3.sort(own, (at) => apart(at, middle)).slice(0, 1 + own.length / 2)
      .find((at) => taken.every((other) => apart(at, place(other)) > 26));
    if (free !== undefined) taken.push(free);
  }
  return taken;
}

function drawMap() {
  const { labels, group } = groupings[shown], map = groupings[shown].map ?? groupings[0].map;
  const [colour, pick, across, up] = ["colour", "pick", "across", "up"].map(chosen);
  const own = across === null ? null : [columns[across], columns[up]];
  const [x, y] = [map.x, map.y].map((values, side) =>
    own ? axisOf(own[side], 0.3 + side / 3)
      : map.units && map.axes[side] ? axisOf({ name: map.axes[side], values }, 0)
      : { values, scale: { label: map.axes[side] || null, ticks: [] } });
  const paint = colour === null ? { values: labels.map(colourOf), scale: { type: "identity" } } : paintOf(columns[colour]);
  const marks = d3.range(labels.length).filter((at) => labels[at] >= 0 && x.values[at] !== null && y.values[at] !== null);
  const isPicked = (at) => pick === null || labels[at] === pick;
  const frame = byId("map").firstElementChild, width = widthOf(frame), lettered = own?.map((column) => column.levels) ?? [];
  const at = { x: (row) => x.values[row], y: (row) => y.values[row] };
  const bottom = lettered[0] ? 82 : own || map.units ? 42 : 22;
  const layout = {
    width, height: 0.85 * width, inset: 8, marginTop: 24, marginRight: 12, style: { fontSize: "11px" },
    marginLeft: lettered[1] ? 95 : own || map.units ? 46 : 4, marginBottom: bottom,
    x: { ...x.scale, labelArrow: false, labelOffset: bottom - 5, tickRotate: lettered[0] ? -35 : 0 }, y: { ...y.scale, labelArrow: false },
  };
  const bare = Plot.plot({ ...layout, marks: [Plot.dot(d3.extent(marks, at.x).map((value, end) => [value, d3.extent(marks, at.y)[end]]))] });
  const scales = ["x", "y"].map((side) => bare.scale(side));
  const place = (row) => [scales[0].apply(at.x(row)), scales[1].apply(at.y(row))];
  const numbered = groupings[shown].names.length > 1 ? numbersFor(marks.filter(isPicked), labels, place) : [];
  const isCrowded = marks.length < 25 * groupings[shown].names.length; // A number would hide its cluster.
  const ends = { x1: ([a]) => map.x[a], y1: ([a]) => map.y[a], x2: ([, b]) => map.x[b], y2: ([, b]) => map.y[b] };
  const plot = Plot.plot({
    ...layout, className: "plot", color: { ...paint.scale, width: Math.min(width, 280) }, symbol: { type: "identity" },
    marks: [
      Plot.frame({ stroke: GREY }),
      Plot.link(map.links, { ...ends, stroke: GREY, strokeWidth: 0.5 }),
      Plot.dot(marks, {
        ...at, r: Math.min(Math.max(65 / Math.sqrt(marks.length), 2), 3.6), fill: (row) => paint.values[row],
        symbol: (row) => symbols[labels[row] % symbols.length], title: (row) => titleOf(labels[row]),
        fillOpacity: { value: (row) => (isPicked(row) ? 0.75 : 0.1), scale: null },
      }),
      Plot.text(numbered, { ...at, text: (row) => tag(labels[row]), dy: isCrowded ? -10 : 0, fontSize: isCrowded ? 11 : 14, fontWeight: 700, fill: "#1c2430", stroke: "white", strokeWidth: 5 }),
    ],
  });
  frame.replaceChildren(plot);
  const svg = plot.matches("svg") ? plot : plot.lastElementChild;
  svg.onclick = (event) => {
    const [left, top] = d3.pointer(event, svg);
    const distance = (row) => Math.hypot(place(row)[0] - left, place(row)[1] - top);
    const nearest = d3.least(marks.filter(isPicked), distance);
    if (nearest !== undefined && distance(nearest) < 12) openRow(nearest);
  };
  const left = d3.sum(labels, (label) => label >= 0) - marks.length;
  byId("map").querySelector("figcaption span").textContent = [
    own ? `Each mark is a ${noun}.${lettered.some(Boolean) ? " Equal answers are shaken apart." : ""}` : map.caption,
    colour !== null && `Colours show ${columns[colour].name}, with grey for missing; shapes and numbers show the ${group}s.`,
    left > 0 && `${left} with a missing value are left out.`,
  ].filter(Boolean).join(" ");
}

function drawSpread() {
  const { labels, group } = groupings[shown], column = columns[chosen("column")];
  const weight = (row) => rows.weights[row], known = d3.range(labels.length).filter((row) => labels[row] >= 0);
  const everyone = d3.sort(d3.group(known, (row) => labels[row]), ([cluster]) => cluster);
  const groups = everyone.filter(([cluster], at) => at < MOST_COMPARED || cluster === chosen("pick"));
  const clusters = groups.map(([cluster]) => cluster);
  const [frame, caption] = byId("spread").children, width = widthOf(frame), thin = { insetTop: 20, insetBottom: 4 };
  const below = { labelArrow: false, labelOffset: 38 };
  const options = { width, height: 50 + 42 * groups.length, marginTop: 4, marginBottom: 44, marginLeft: 14, marginRight: 18, style: { fontSize: "12px" }, y: { type: "band", domain: clusters, axis: null, padding: 0 } };
  const names = Plot.text(clusters, { y: (cluster) => cluster, text: titleOf, frameAnchor: "left", dy: -11, lineWidth: width / 15, textOverflow: "ellipsis" });
  if (column.levels) {
    const { values, scale } = answersOf(column);
    const shares = groups.flatMap(([y, own]) => d3.rollups(own, (some) => d3.sum(some, weight) / d3.sum(own, weight), (row) => values[row])
      .map(([fill, x]) => ({ x, y, fill, said: `${titleOf(y)}. ${fill}: ${Math.round(100 * x)}%` })));
    const bars = Plot.barX(shares, { x: "x", y: "y", fill: "fill", title: "said", ariaLabel: "said", order: scale.domain, ...thin });
    frame.replaceChildren(Plot.plot({ ...options, color: scale, x: { label: column.name, ...below, tickFormat: "%", ticks: 4, domain: [0, 1] }, marks: [bars, names] }));
  } else {
    const { values, scale } = axisOf(column, 0);
    const boxes = groups.flatMap(([y, own]) => {
      const sorted = d3.sort(own.filter((row) => values[row] !== null), (row) => values[row]), sums = d3.cumsum(sorted, weight);
      const cuts = [0.05, 0.25, 0.5, 0.75, 0.95].map((share) => sorted[d3.bisectLeft(sums, share * sums.at(-1))]);
      return sorted.length ? [{ y, cuts: cuts.map((row) => values[row]), said: `${titleOf(y)}. Median ${written(column, column.values[cuts[2]])}` }] : [];
    });
    const span = (from, to) => ({ y: "y", x1: (box) => box.cuts[from], x2: (box) => box.cuts[to], fill: (box) => colourOf(box.y) });
    frame.replaceChildren(Plot.plot({
      ...options, color: { type: "identity" }, x: { ...scale, ...below },
      marks: [
        Plot.gridY({ dy: 8 }),
        Plot.barX(boxes, { ...span(0, 4), insetTop: 28, insetBottom: 12 }),
        Plot.barX(boxes, { ...span(1, 3), ...thin, title: "said", ariaLabel: "said" }),
        Plot.tickX(boxes, { y: "y", x: (box) => box.cuts[2], strokeWidth: 3, ...thin }),
        names,
      ],
    }));
  }
  caption.textContent = (column.levels ? `The share of each ${group} that gives each answer`
    : `The black tick is the median, the box holds the middle half, and the line nine ${noun}s in ten`)
    + `, among the ${known.length.toLocaleString("en")} ${noun}s that this page maps.`
    + (groups.length < everyone.length ? ` These are the first ${MOST_COMPARED} ${group}s, and any that is picked out on the map.` : "");
}

function draw() {
  if (byId("map")) drawMap();
  if (byId("spread")) drawSpread();
}

function showNames() {
  const { names, alternative } = groupings[shown], given = [...renamed[shown]].filter(([, name]) => name).sort(([a], [b]) => a - b);
  const titles = names.map((_, cluster) => titleOf(cluster));
  for (const each of all("[data-name]")) each.textContent = nameOf(+each.dataset.name);
  fill("pick", "all", titles, byId("pick")?.value);
  if (!byId("rename")) return;
  const quoted = (word) => (/^[\w%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", `'"'"'`)}'`);
  const words = ["clusterjury", "edit", "out", (file ?? "DATA").replace(/^-/, "./-"), ...(alternative ? ["--alternative", alternative] : ["-k", names.length])];
  if (groupings[0].commands[0].includes("--embed VECTORS")) words.push("--embed", "VECTORS");
  words.push(...given.flatMap(([cluster, name]) => ["--rename", `${cluster}=${name}`]), "--out", "renamed");
  const pairs = given.map(([cluster, name]) => `${cluster}: ${JSON.stringify(name)}`).join(", ");
  const repeats = new Set(names.map((_, cluster) => nameOf(cluster))).size < names.length;
  byId("rename-command").textContent = words.map(String).map(quoted).join(" ");
  byId("rename-python").textContent = `result.${alternative ? `alternatives[${alternative - 1}]` : `at(${names.length})`}.rename({${pairs}})`;
  byId("rename").querySelector("[role=alert]").textContent = repeats ? "Two have the same name. Change one." : "";
  byId("rename").lastElementChild.hidden = repeats || !given.length;
}

const parts = all(".following").map((place) => [place, [...place.children].map((version) => {
  const part = version.content ? element("div", version.content) : version;
  version.remove();
  return part;
})]);
for (const part of [document, ...parts.flatMap(([, versions]) => versions)]) {
  for (const fold of part.querySelectorAll("details")) fold.open = false;
}

function show(index) {
  shown = index;
  for (const [place, versions] of parts) place.replaceChildren(versions[shown]);
  byId("repeat").lastElementChild.textContent = groupings[shown].commands.join("\n");
  byId("rename")?.querySelector(".controls").replaceChildren(...groupings[shown].names.map((name, cluster) => {
    const input = Object.assign(element("input"), { placeholder: name, value: renamed[shown].get(cluster) ?? "" });
    input.oninput = () => { renamed[shown].set(cluster, input.value.replace(/\p{Cc}/gu, " ").trim()); showNames(); };
    return element("label", `${groupings[shown].group} ${tag(cluster)}`, input);
  }));
  if (byId("pick")) byId("pick").value = "";
  showNames();
  draw();
}

document.documentElement.classList.add("scripted");
const titles = columns.map((column) => column.name);
fill("colour", groupings[0].group, titles);
fill("across", "the map", titles);
fill("up", "the map", titles);
fill("column", "", titles, 0);
show(chosen("grouping") ?? 0);

document.addEventListener("change", ({ target }) => {
  if (target.id === "grouping") return show(+target.value);
  if (target.id === "across" || target.id === "up") {
    // Both axes are columns, or both are the map's.
    const other = byId(target.id === "up" ? "across" : "up");
    if (target.value === "") other.value = "";
    else if (other.value === "") other.value = +(target.value === "0" && columns.length > 1);
  }
  draw();
});
document.addEventListener("click", ({ target }) => {
  if (target.dataset.row) openRow(rows.positions.indexOf(+target.dataset.row));
  else if (target.matches("dialog button")) byId("row").close();
});
let width = innerWidth, closed = [];
addEventListener("resize", () => { if (width !== innerWidth) draw(); width = innerWidth; });
addEventListener("beforeprint", () => (closed = all("details:not([open])")).forEach((fold) => (fold.open = true)));
addEventListener("afterprint", () => closed.forEach((fold) => (fold.open = false)));
