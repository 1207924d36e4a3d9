// The menus and filters, what a click does, and the start.

const FILTERED = { time: "Time", label: "Condition", state: "State" };
const MOST_SUGGESTED = 30;
let queue = Promise.resolve(), waiting = 0;

/** Steps run one after another, so that a slow figure never replaces a newer one. */
function refresh(...steps) {
  waiting += 1;
  document.body.ariaBusy = "true";
  queue = queue.then(async () => {
    try {
      for (const step of steps) await step();
    } catch (error) {
      Object.assign(byId("problem"), { hidden: false, textContent: `This figure could not be drawn: ${error.message}` });
      console.error(error);
    }
    waiting -= 1;
    document.body.ariaBusy = String(waiting > 0);
  });
}

function colourBy(colour) {
  chosen.colour = colour;
  // Not every browser hides an option, so it is disabled too.
  Object.assign(byId("colour").querySelector('[value="edge"]'), { hidden: !chosen.edge, disabled: !chosen.edge });
  byId("colour").value = colour;
}

function setGene(gene) {
  chosen.gene = gene;
  byId("gene").value = study.genes.names[gene];
  byId("gene-note").textContent = "";
}

function tellAbsent(name) {
  const held = study.genes?.names.length ?? 0;
  byId("gene-note").textContent = held < study.genes?.total
    ? `${name} is not among the ${counted(held)} genes that fit on this page. To add it, run again with --genes ${name}.`
    : `The data has no gene ${name}.`;
}

function setGeneOfRow(table, row) {
  setGene(onPage.get(table.genes[row]));
  const state = study.genes.groups.state ? roleColumn("state").levels.indexOf(table.text("state", row)) : -1;
  byId("within").value = state;
}

function clearEdge() {
  chosen.edge = null;
  if (listsEdges(chosen.table)) chosen.table.current = null;
  colourBy(chosen.colour === "edge" ? 0 : chosen.colour);
}

function chooseRow(table, row) {
  refresh(async () => {
    if (table.genes && !onPage.has(table.genes[row])) return tellAbsent(table.text("gene", row));
    table.current = row;
    if (table.genes) {
      setGeneOfRow(table, row);
      colourBy("gene");
    } else {
      chosen.edge = edgeAt(table, row);
      chosen.edge.genes = await genesOfEdge(chosen.edge);
      colourBy("edge");
    }
    drawTables();
    await drawLayout();
    if (table.genes) await drawGene();
  });
}

async function chooseTable() {
  chosen.table = await openTable(study.tables[byId("table").value]);
  byId("search").value = "";
  byId("rows").scrollTo(0, 0);
  clearEdge();
  fillMenus(chosen.table);
  drawTables();
}

function setUpColours() {
  for (const [heading, numbers] of Map.groupBy(range(study.columns.length), (number) => study.columns[number].heading)) {
    const options = numbers.map((number) => new Option(study.columns[number].name, number));
    byId("colour").append(element("optgroup", { label: heading }, ...options));
  }
  byId("colour").prepend(...(study.genes ? [new Option("The chosen gene", "gene")] : []), new Option("The chosen transition", "edge"));
  byId("colour").onchange = ({ target }) => refresh(() => colourBy(target.value), drawLayout);
  colourBy(study.genes && (study.genes.nRequested || !study.columns.length) ? "gene" : 0);
  byId("arrow-control").hidden = !study.places.dx;
  byId("arrows").onchange = () => refresh(drawLayout);
  byId("left-out").hidden = !study.leftOut.length;
  byId("left-out").lastChild.textContent = `These have a different value for nearly every cell, or did not fit on the page: ${study.leftOut.join(", ")}.`;
}

async function setUpFilter(role, codes) {
  const { name, levels, colours } = roleColumn(role), off = new Set();
  chosen.hidden.set(role, off);
  const groups = study.genes?.groups[role] && (await unpackAll(study.genes.groups)), sizes = new Map();
  groups?.[role].forEach((code, group) => sizes.set(code, (sizes.get(code) ?? 0) + groups.cells[group]));
  const listed = [...range(levels.length), ...(codes.includes(-1) || sizes.has(-1) ? [-1] : [])];
  const boxes = listed.map(() => element("input", { type: "checkbox", checked: true }));
  const apply = () => refresh(() => {
    off.clear();
    listed.filter((_, place) => !boxes[place].checked).forEach((code) => off.add(code));
  }, drawLayout, drawGene);
  const setAll = (checked) => () => { boxes.forEach((box) => { box.checked = checked; }); apply(); };
  const lines = listed.map((code, place) => element(
    "label", { className: "tick", onchange: apply }, boxes[place],
    element("span", { className: "swatch", style: `background: ${colours[code] ?? PALE}` }),
    element("span", {}, levels[code] ?? "(not given)"),
    element("span", { className: "count", title: "Cells in the data" }, groups ? counted(sizes.get(code) ?? 0) : ""),
  ));
  const title = name.toLowerCase() === FILTERED[role].toLowerCase() ? FILTERED[role] : `${FILTERED[role]}: ${name}`;
  byId("filters").append(element(
    "details", { id: `filter-${role}`, open: levels.length <= 40 }, element("summary", {}, title),
    element("button", { onclick: setAll(true) }, "All"), element("button", { onclick: setAll(false) }, "None"), ...lines,
  ));
}

async function setUpGenes() {
  const { names, ids, layers, groups, portrait, positions } = study.genes;
  onPage = new Map(Array.from(await unpack(positions), (position, gene) => [position, gene]));
  const lower = names.map((name) => name.toLowerCase());
  byId("gene").oninput = ({ target }) => {
    const typed = target.value.trim().toLowerCase();
    const found = names.filter((_, gene) => lower[gene].startsWith(typed)).slice(0, MOST_SUGGESTED);
    byId("gene-names").replaceChildren(...found.map((name) => new Option(name)));
  };
  byId("gene").onchange = ({ target }) => {
    const typed = target.value.trim();
    const gene = [names.indexOf(typed), ids?.indexOf(typed), lower.indexOf(typed.toLowerCase())].find((place) => place >= 0);
    if (gene === undefined) return typed && tellAbsent(typed);
    refresh(() => {
      setGene(gene);
      colourBy("gene");
      if (chosen.table?.genes) chosen.table.current = null;
    }, drawTables, drawLayout, drawGene);
  };
  byId("layer-control").hidden = layers.length < 2;
  byId("layer").append(...layers.map(({ name }, layer) => new Option(name, layer)));
  byId("layer").onchange = ({ target }) => refresh(() => {
    chosen.layer = Number(target.value);
    colourBy("gene");
  }, drawLayout, drawGene);

  byId("along").append(
    ...study.paths.map(({ title }, number) => new Option(title, number)),
    ...["time", "time and state", "state", "label"].filter((roles) => roles.split(" and ").every((role) => groups[role]))
      .map((roles) => new Option(`By ${roles.replace("label", "condition")}`, roles)),
  );
  byId("along").onchange = () => refresh(drawTrend);
  const states = groups.state ? roleColumn("state").levels : [];
  byId("within").append(new Option("All states", -1), ...states.map((state, code) => new Option(state, code)));
  byId("within").hidden = !groups.state;
  byId("within").onchange = () => refresh(drawDonors);
  byId("portrait-card").hidden = !portrait;
  byId("trend-card").hidden = !byId("along").length;
  byId("donors-card").hidden = !groups.donor;
  setGene(0);
}

async function setUpTables() {
  const listed = range(study.tables.length).filter((number) => !study.tables[number].hidden);
  byId("table-card").hidden = !listed.length;
  if (!listed.length) return;
  byId("table").append(...listed.map((number) => new Option(study.tables[number].title, number)));
  byId("table").onchange = () => refresh(chooseTable, drawLayout);
  byId("search").oninput = () => refresh(drawTables, ...(listsEdges(chosen.table) ? [drawLayout] : []));
  byId("clear-edge").onclick = () => refresh(clearEdge, drawTables, drawLayout);
  await chooseTable();
  const { table } = chosen;
  if (table.genes && onPage.has(table.genes[0]) && !study.genes.nRequested) setGeneOfRow(table, 0);
}

function whatWasSampled() {
  const { cells, total, genes } = study;
  const some = `${counted(cells)} of ${counted(total)} cells`, said = [];
  if (cells === total) said.push(`All ${counted(total)} cells`);
  else if (study.isRandom) said.push(`A random sample of ${some}${"state" in study.roles ? ", with some of every state" : ""}`);
  else said.push(`The sample of ${some} that the report draws`);
  if (drawing.count < cells) said.push(`${counted(drawing.count)} are drawn, as this browser has no WebGL`);
  if (!genes) said.push("no genes");
  else if (genes.names.length === genes.total) said.push(`all ${counted(genes.total)} genes`);
  else said.push(`${counted(genes.names.length)} of ${counted(genes.total)} genes: ${genes.nRequested ? "those asked for, " : ""}the leading ones of each table and the most variable`);
  return said.join(" · ");
}

async function start() {
  if (!Map.groupBy || !window.DecompressionStream) throw new Error("the page needs a browser from 2024 or later.");
  study = await unpack(ROOT);
  cutNames = new Map(study.cutNames);
  drawing = chooseDrawing();
  byId("sampled").textContent = whatWasSampled();
  setUpColours();
  const roles = await cellRoles();
  for (const role of Object.keys(FILTERED)) if (roles[role]) await setUpFilter(role, roles[role]);
  byId("gene-controls").hidden = !study.genes;
  if (study.genes) await setUpGenes();
  byId("gene-cards").hidden = !study.genes || !byId("gene-cards").querySelector(".card:not([hidden])");
  await setUpTables();
  document.body.classList.toggle("without-genes", byId("gene-cards").hidden);
  document.body.classList.toggle("without-tables", byId("table-card").hidden);
  await drawLayout();
  byId("layout").on("plotly_clickannotation", ({ annotation }) => chooseRow(chosen.table, Number(annotation.name)));
  await drawGene();
  for (const button of document.querySelectorAll("[data-save]")) {
    button.onclick = () => refresh(() => save(button.dataset.save, button.dataset.format));
  }
  let timer;
  window.onresize = () => {
    clearTimeout(timer);
    timer = setTimeout(() => refresh(drawLayout, drawGene), 150);
  };
}

refresh(start);
