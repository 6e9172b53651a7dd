// The table of features. Only the rows in view exist, so that its length does not matter.

const ROW_HEIGHT = 44, HEADER_HEIGHT = 30, SPARE_ROWS = 10;
const COLUMNS = [
  { key: "id", title: "Feature", width: "16%" },
  { key: "mz", title: "m/z", width: "84px", isNumber: true },
  { key: "rt", title: "RT, min", width: "70px", isNumber: true },
  { key: "name", title: "Best hit", width: "auto" },
  { key: "confidence", title: "Conf.", width: "66px", isNumber: true },
];
const COLLATOR = new Intl.Collator("en", { numeric: true, sensitivity: "base" });

// Every word must match. A number is a feature's id, an m/z to the digits given, or a whole number in a name or id.
function matcher(query) {
  const tests = query.toLowerCase().split(/\s+/).filter(Boolean).map((word) => {
    const number = /^\d+(?:[.,](\d*))?$/.exec(word);
    if (!number) return (row) => row.text.includes(word);
    const [mz, window] = [Number(word.replace(",", ".")), Math.max(10 ** -(number[1] ?? "").length, 0.003)];
    const alone = new RegExp(`(^|[\\s:_=])${word.replace(".", "\\.")}($|[\\s;])`);
    return (row) => (row.mz != null && row.mz - mz < window && mz - row.mz <= Math.max(window / 2, 0.003)) || alone.test(row.text);
  });
  return (row) => tests.every((test) => test(row));
}

class FeatureTable {
  constructor(run, onOpen) {
    Object.assign(this, { run, onOpen, scroller: byId("scroller"), element: byId("features"), outcome: "all", selected: null });
    this.scroller.addEventListener("scroll", () => this.draw());
    addEventListener("resize", () => this.draw());
    byId("search").addEventListener("input", () => this.filter());
    byId("list").addEventListener("keydown", (event) => this.press(event));
    this.sort("confidence");
  }

  // Unknown values come last either way.
  sort(key) {
    this.direction = key === this.key ? -this.direction : key === "confidence" ? -1 : 1;
    this.key = key;
    const compare = COLUMNS.find((column) => column.key === key).isNumber ? (a, b) => a - b : COLLATOR.compare;
    this.sorted = [...this.run.rows].sort(({ [key]: a }, { [key]: b }) =>
      (a == null || b == null ? (a == null) - (b == null) : this.direction * compare(a, b)));
    const order = this.direction > 0 ? "ascending" : "descending";
    show(this.element.tHead, h("tr", {}, COLUMNS.map((column) =>
      h("th", { style: `width: ${column.width}`, class: column.isNumber ? "number" : null, "aria-sort": column.key === key ? order : null },
        h("button", { onclick: () => this.sort(column.key) }, column.title)))));
    this.filter();
  }

  filter(outcome = this.outcome) {
    const matches = matcher(byId("search").value);
    this.outcome = outcome;
    this.rows = this.sorted.filter((row) => (outcome === "all" || row.outcome === outcome) && matches(row));
    show(byId("count"), counted(this.rows.length, "feature"));
    this.scroller.scrollTop = 0;
    this.draw();
  }

  press(event) {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    const row = step ? this.rows[this.rows.indexOf(this.selected) + step] : event.key === "Enter" && event.target.id === "search" && this.rows[0];
    if (step) event.preventDefault();
    if (row) this.select(row);
  }

  select(row) {
    const { scroller } = this;
    const top = this.rows.indexOf(row) * ROW_HEIGHT;
    if (top >= 0) scroller.scrollTop = Math.min(top, Math.max(scroller.scrollTop, top + ROW_HEIGHT + HEADER_HEIGHT - scroller.clientHeight));
    this.selected = row;
    this.draw();
    this.onOpen(row);
  }

  draw() {
    const first = Math.max(0, Math.floor(this.scroller.scrollTop / ROW_HEIGHT) - SPARE_ROWS);
    const rows = this.rows.slice(first, first + Math.ceil(this.scroller.clientHeight / ROW_HEIGHT) + 2 * SPARE_ROWS);
    const gap = (count) => count > 0 && h("tr", { style: `height: ${count * ROW_HEIGHT}px` }, h("td", { colspan: COLUMNS.length }));
    show(this.element.tBodies[0], gap(first), rows.map((row) => this.line(row)), gap(this.rows.length - first - rows.length));
  }

  line(row) {
    const missing = row.outcome === "skipped" ? `Skipped: ${row.status}` : "No hit";
    return h("tr", { class: "row", style: `height: ${ROW_HEIGHT}px`, "aria-selected": row === this.selected, onclick: () => this.select(row) },
      h("td", { title: `${row.id} (${row.source})` }, h("div", {}, row.id), this.run.severalSources && h("div", { class: "fine" }, row.source)),
      h("td", { class: "number" }, fixed(row.mz, 4)), h("td", { class: "number" }, fixed(row.rt, 2)),
      h("td", { title: row.name }, h("div", { class: row.name ? null : "muted" }, row.name ?? missing),
        h("div", { class: "fine" }, formulaOf(row.formula), ` ${row.adduct}`)),
      h("td", { class: "number" }, row.confidence != null && confidenceBadge(row.confidence, this.run.sure)));
  }
}
