// The overview, and the wiring between the table and the feature in view.

function outcomeOf(row, sure) {
  if (row.status !== "ok") return "skipped";
  return row.confidence == null ? "formula" : row.confidence >= sure ? "identified" : "uncertain";
}

function showOverview(run, table) {
  const expected = (rows, chanceOf) => {
    const total = rows.reduce((sum, row) => sum + chanceOf(row.confidence), 0);
    return fixed(total, total < 10 ? 1 : 0);
  };
  const tiles = [
    ["all", "features", () => `In ${counted(new Set(run.rows.map((row) => row.source)).size, "file")}`],
    ["identified", "identified", (rows) => `Confidence ≥ ${run.sure}; expect ${expected(rows, (p) => 1 - p)} wrong`],
    ["uncertain", "uncertain", (rows) => `A less likely hit; expect ${expected(rows, (p) => p)} right`],
    ["formula", "formula only", () => "No structure to show"],
    ["skipped", "skipped", () => "Not searched"],
  ];
  show(byId("overview"), tiles.map(([outcome, label, note]) => {
    const rows = run.rows.filter((row) => outcome === "all" || row.outcome === outcome);
    const onclick = ({ currentTarget }) => {
      for (const tile of byId("overview").children) tile.setAttribute("aria-pressed", tile === currentTarget);
      table.filter(outcome);
      if (table.rows.length) table.select(table.rows[0]);
    };
    return h("button", { class: outcome, "aria-pressed": outcome === "all", onclick },
      h("b", {}, rows.length.toLocaleString("en")), label, h("small", {}, note(rows)));
  }));
}

async function start() {
  // The table works while the browser is still reading the blocks that follow this script.
  const loaded = new Promise((resolve) => document.addEventListener("DOMContentLoaded", resolve));
  const run = await unpack(byId("index"));
  run.severalSources = run.rows.some((row) => row.source !== run.rows[0].source);
  run.rows.forEach((row, index) => {
    const text = [row.id, run.severalSources ? row.source : "", row.status, row.formula, row.adduct, row.terms].join(" ").toLowerCase();
    Object.assign(row, { index, text, outcome: outcomeOf(row, run.sure) });
  });
  const table = new FeatureTable(run, async (row) => {
    await loaded;
    const block = await unpack(byId(`block-${Math.floor(row.index / run.blockSize)}`));
    if (row !== table.selected) return;
    new FeatureView(run, row, block);
    history.replaceState(null, "", `#${new URLSearchParams(run.severalSources ? { feature: row.id, source: row.source } : { feature: row.id })}`);
    if (byId("feature").getBoundingClientRect().top < 0) byId("feature").scrollIntoView();
  });
  showOverview(run, table);
  const follow = () => {
    const wanted = new URLSearchParams(location.hash.slice(1));
    const row = run.rows.find(({ id, source }) => id === wanted.get("feature") && source === (wanted.get("source") ?? source)) ?? table.rows[0];
    if (row) table.select(row);
  };
  addEventListener("hashchange", follow);
  follow();
}

start();
