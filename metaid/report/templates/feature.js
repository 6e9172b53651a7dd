// One feature: its candidates, spectrum, fragments, substructures, tree and evidence.

const KEY_EVIDENCE = { fingerprint_cosine: "Fingerprint", fragment_cosine: "Spectrum" };
const SHOWN_FRAGMENTS = 10, SHOWN_IDS = 5, PRECURSOR_WINDOW = 0.5;
const LEVELS = ["confirmed by a standard", "library match", "tentative", "formula only", "mass only"];
const LONG_MOLECULE = 480; // one that is wider, such as a lipid, gets a row to itself

const nameOf = (hit) => hit.names[0] ?? hit.ids[0]?.[0] ?? hit.inchikey;
const fact = (label, ...value) => h("span", {}, h("i", {}, label), value);
const link = (href, text) => (href ? h("a", { href, target: "_blank", rel: "noreferrer" }, text) : h("span", {}, text));
const section = (id, title, note, tools, ...content) => h("section", { id, class: "card" },
  h("div", { class: "heading" }, h("h3", {}, title), h("span", { class: "fine" }, note), tools), content);

class FeatureView {
  // `chosen` is the place of the candidate that is explained.
  constructor(run, row, block, chosen = 0) {
    const details = block.features[row.index % run.blockSize];
    const hit = details.hits[chosen];
    Object.assign(this, { run, row, block, details, hit, tree: details.trees[hit ? hit.tree : details.bestTree] });
    this.sign = (hit ?? this.tree)?.adduct.at(-1);
    this.peaks = this.annotatePeaks();
    const hasPeaks = this.peaks.length > 0;
    show(byId("feature"), this.summary(), hasPeaks && this.spectrum(), hasPeaks && this.fragments(),
      details.bits.length > 0 && this.substructures(), this.tree && this.fragmentationTree(),
      hit && this.evidence(), this.tree && this.formulas());
    byId("feature").classList.toggle("long", Boolean(hit) && block.drawings[hit.smiles].xy.some(([x]) => x > LONG_MOLECULE));
    if (hasPeaks) this.showPeak(this.strongestFragments()[0] ?? this.peaks.reduce((a, b) => (b.height > a.height ? b : a)));
  }

  // Heights are relative to the strongest fragment, as the prediction's are. A cleavage's formula outranks the tree's.
  annotatePeaks() {
    const { details, tree, hit, row, run } = this;
    const isFragment = (mz) => row.mz == null || mz < row.mz - PRECURSOR_WINDOW;
    const base = Math.max(0, ...details.intensity.filter((_, i) => isFragment(details.mz[i]))) || 100;
    return details.mz.map((mz, i) => {
      const [own, atoms] = hit?.peaks[i] ?? [null, []];
      const formula = atoms.length ? own : tree?.ions[tree.peaks.indexOf(i)] ?? own;
      const mass = [...(formula ?? "").matchAll(/([A-Z][a-z]?)(\d*)/g)].reduce((sum, [, element, n]) => sum + run.masses[element] * (n || 1), 0);
      const errorPpm = formula ? 1e6 * (mz / (mass + (this.sign === "+" ? -run.electron : run.electron)) - 1) : null;
      const kind = !formula || !isFragment(mz) ? "other" : atoms.length ? "fragment" : "formula";
      return { mz, height: (100 * details.intensity[i]) / base, formula, atoms, errorPpm, kind };
    });
  }

  strongestFragments() { return this.peaks.filter((peak) => peak.kind === "fragment").sort((a, b) => b.height - a.height); }
  molecule(options, hit = this.hit) { return drawMolecule(this.block.drawings[hit.smiles], options); }
  save(label, what, currentFigure) { return saveButton(label, `${this.row.id}_${what}`, currentFigure); }

  summary() {
    const { row, details, hit, tree, run } = this;
    const best = hit ?? tree;
    return h("section", { id: "summary", class: "card" },
      h("div", { class: "heading" },
        h("h2", {}, hit ? nameOf(hit) : !tree ? "Skipped" : details.nCandidates ? "No hit of enough confidence" : "No candidate structure"),
        hit && confidenceBadge(hit.confidence, run.sure),
        best && h("span", {}, formulaOf(best.formula), ` ${best.adduct} `, h("span", { class: "muted" }, `${fixed(best.errorPpm, 1)} ppm`)),
        !hit && tree && h("span", { class: "fine" }, `formula probability ${chance(tree.probability)}`),
        hit && h("span", { class: "fine" }, `candidate ${hit.rank} of ${details.nCandidates.toLocaleString("en")}`)),
      hit?.names.length > 1 && h("p", { class: "clip fine", style: "margin: -6px 0 4px" }, `Synonyms and stereoisomers: ${hit.names.slice(1).join("; ")}`),
      h("p", { class: "facts small" },
        fact("Feature", row.id), run.severalSources && fact("File", row.source),
        row.mz != null && fact("m/z", fixed(row.mz, 4)), row.rt != null && fact("RT", `${fixed(row.rt, 2)} min`),
        details.ccs != null && fact("CCS", `${details.ccs} Å²`),
        fact("MS/MS", `${counted(details.nPeaks, "peak")}, ${counted(details.nSpectra, "scan")}`),
        details.statedName && fact("Named in the input", details.statedName),
        details.level > 0 && fact("Level", `${details.level}, ${LEVELS[details.level - 1]}`),
        details.libraryMatch && fact("Library match", `${details.libraryMatch[0]}, cosine ${fixed(details.libraryMatch[1], 2)}`),
        details.classes && fact("Classes", details.classes)),
      details.relation && h("p", { id: "relation", class: "notice small" }, `Related: ${details.relation}.`,
        details.givenIon && [" That makes it ", formulaOf(details.givenIon[0]), ` ${details.givenIon[1]}.`]),
      (details.reason || row.status !== "ok") && h("p", { class: "notice small" }, row.status !== "ok" && [h("code", {}, row.status), " "], details.reason),
      hit && hit.tree !== details.bestTree && h("p", { class: "notice small" }, "The most probable formula is another: ",
        formulaOf(details.trees[details.bestTree].formula), ` ${details.trees[details.bestTree].adduct}.`),
      hit && [h("div", { id: "candidates", class: "choices", style: "margin: 8px 0" }, details.hits.map((one, i) => this.candidate(one, i))), this.identifiers()]);
  }

  candidate(hit, place) {
    const onclick = () => {
      new FeatureView(this.run, this.row, this.block, place);
      byId("candidates").children[place].focus({ preventScroll: true });
    };
    const meter = (label, value, title) => h("span", { class: "line fine", title: `${title}: ${fixed(value, 2)}` }, label, bar(value));
    return h("button", { class: "choice", "aria-pressed": hit === this.hit, title: nameOf(hit), onclick },
      h("span", { class: "line" }, h("span", { class: "fine" }, `Rank ${hit.rank}`), confidenceBadge(hit.confidence, this.run.sure)),
      this.molecule({}, hit), h("b", { class: "clip" }, nameOf(hit)), h("span", { class: "clip fine" }, formulaOf(hit.formula), ` ${hit.adduct}`),
      this.run.evidence.filter(({ kind }) => kind in KEY_EVIDENCE).map(({ kind, column, label }) => meter(KEY_EVIDENCE[kind], hit.evidence[column], label)));
  }

  identifiers() {
    const { ids, inchikey, names, smiles, extra } = this.hit;
    const links = (some) => some.map(([id, url]) => link(url, id));
    return [
      h("p", { id: "links", class: "facts small" }, links(ids.slice(0, SHOWN_IDS)),
        link(`https://pubchem.ncbi.nlm.nih.gov/#query=${encodeURIComponent(inchikey.slice(0, 14))}`, "Search PubChem")),
      h("details", { class: "small" }, h("summary", {}, "All names and identifiers"),
        [["Names", names.join("; ")], ["SMILES", smiles], ["InChIKey", inchikey], ...extra].map(([label, value]) =>
          value && h("p", { class: "facts" }, fact(label, value))),
        h("p", { class: "facts" }, links(ids.slice(SHOWN_IDS)))),
    ];
  }

  spectrum() {
    const { hit } = this;
    const predicted = hit ? hit.predictedMz.map((mz, i) => ({ mz, height: hit.predictedIntensity[i] })) : [];
    this.plot = new MirrorPlot(this.peaks, predicted, this.row.mz, (peak) => this.showPeak(peak));
    this.structure = h("div", { id: "structure" });
    this.caption = h("p", { id: "caption", class: "small" });
    const toggleRoots = (event) => {
      event.target.setAttribute("aria-pressed", (this.plot.roots = !this.plot.roots));
      this.plot.draw();
    };
    const tools = [
      h("button", { class: "tool", "aria-pressed": false, onclick: toggleRoots }, "√ scale"),
      hit && this.save("Save structure", "structure", () => this.molecule({})),
      hit && this.save("Save fragment", "fragment", () => this.structure.firstChild),
      this.save("Save spectrum", "spectrum", () => this.plot.svg),
    ];
    return section("spectrum", "Spectrum", "Point at a peak. Drag to zoom, double-click to reset.", tools,
      hit ? h("div", { class: "mirror" }, h("div", {}, this.structure, this.caption), this.plot.element)
        : h("div", { class: "mirror alone" }, this.plot.element, this.caption));
  }

  showPeak(peak) {
    this.plot.mark(peak);
    if (this.hit) show(this.structure, this.molecule({ marked: peak.atoms, fade: true, least: [240, 190] }));
    show(this.caption, [
      h("b", {}, `m/z ${fixed(peak.mz, 4)} `, peak.formula && formulaOf(peak.formula, this.sign)), h("br"),
      h("span", { class: "muted" }, `${fixed(peak.height, 1)}%, `, peak.formula ? `${fixed(peak.errorPpm, 1)} ppm` : "no formula",
        this.hit && peak.kind === "formula" && ", from no simple cleavage")]);
  }

  fragments() {
    const shown = this.strongestFragments().slice(0, SHOWN_FRAGMENTS).sort((a, b) => b.mz - a.mz);
    const card = (peak) => h("button", { class: "choice", onclick: () => this.showPeak(peak) },
      this.molecule({ marked: peak.atoms, fade: true }),
      h("span", { class: "line" }, h("b", {}, fixed(peak.mz, 4)), formulaOf(peak.formula, this.sign)),
      h("span", { class: "line fine" }, h("span", {}, `${fixed(peak.height, 0)}%`), `${fixed(peak.errorPpm, 1)} ppm`));
    const columns = [
      ["m/z", (peak) => fixed(peak.mz, 4), true], ["Intensity, %", (peak) => fixed(peak.height, 1), true],
      ["Ion", (peak) => peak.formula && formulaOf(peak.formula, this.sign)], ["Error, ppm", (peak) => fixed(peak.errorPpm, 1), true],
      ["Substructure", (peak) => peak.atoms.length > 0 && h("div", { class: "structure" }, this.molecule({ marked: peak.atoms, fade: true }))],
    ].slice(0, this.hit ? undefined : -1);
    const title = this.peaks.length < this.details.nPeaks ? `The ${this.peaks.length} strongest peaks` : "All peaks";
    const ontoggle = ({ target }) => target.children.length === 1 && target.append(dataTable(columns, this.peaks));
    return section("fragments", "Fragments", shown.length > 0 && "The likeliest origin of the strongest peaks.", null,
      h("div", { class: "choices" }, shown.map(card)), h("details", { class: "small", ontoggle, open: shown.length ? null : "" }, h("summary", {}, title)));
  }

  substructures() {
    const { details, hit } = this;
    const preview = hit && h("div", { class: "choice" }, this.molecule({}), h("span", { class: "fine" }, "Point at one to see it here."));
    const card = (bit, i) => {
      const [count, marked] = hit?.bits[i] ?? [];
      const point = () => preview?.firstChild.replaceWith(this.molecule({ marked }));
      const found = count >= bit.least ? "present" : count ? `only ${count}×` : "absent";
      return h("button", { class: "choice", title: bit.smarts, onpointerenter: point, onfocus: point },
        drawMolecule(this.block.patterns[bit.smarts], { pattern: true, least: [130, 76] }),
        h("code", { class: "clip fine" }, bit.least > 1 && `≥${bit.least} × `, bit.smarts),
        h("span", { class: "line" }, h("b", {}, `p ${chance(bit.p)}`),
          hit && h("span", { class: `badge ${count >= bit.least ? "good" : "caution"}` }, found)));
    };
    const note = `Predicted from the spectrum, with Platt probabilities${hit ? ", and looked for in this candidate" : ""}. Dashed bonds are aromatic.`;
    return section("substructures", "Likely substructures", note, null, h("div", { class: "choices" }, preview, details.bits.map(card)));
  }

  // The drawing is made by trees.py, and holds only formulas and numbers.
  fragmentationTree() {
    const { tree } = this;
    const parse = () => new DOMParser().parseFromString(tree.svg, "image/svg+xml").documentElement;
    const svg = parse();
    svg.style.cssText = `width: 100%; height: auto; max-width: ${svg.width.baseVal.value}px; min-width: ${0.75 * svg.width.baseVal.value}px`;
    svg.querySelectorAll(".ion").forEach((ion, i) => ion.addEventListener("pointerenter", () => tree.peaks[i] >= 0 && this.showPeak(this.peaks[tree.peaks[i]])));
    const note = [formulaOf(tree.formula), ` ${tree.adduct}: ${counted(tree.nFragments, "fragment")}, with ${fixed(100 * tree.explained, 0)}% of the intensity.`];
    return section("tree", "Fragmentation tree", note, this.save("Save tree", "tree", parse), h("div", { class: "scroll" }, svg));
  }

  evidence() {
    const { hits } = this.details;
    const cell = (tag, hit, content, isBest) => h(tag, { class: `number${hit === this.hit ? " chosen" : ""}${isBest ? " best" : ""}`, title: nameOf(hit) }, content);
    const line = (label, title, values, isScore = true, format = (value) => fixed(value, values.every((one) => Number.isInteger(one ?? 0)) ? 0 : 2)) => {
      const best = isScore && new Set(values).size > 1 ? Math.max(...values) : NaN;
      return h("tr", {}, h("td", { title }, label), hits.map((hit, i) => cell("td", hit, format(values[i]), values[i] === best)));
    };
    const lines = this.run.evidence.filter(({ column }) => hits.some((hit) => hit.evidence[column] != null)).map(({ kind, column, group, label, isScore }, i, all) => [
      group !== all[i - 1]?.group && h("tr", {}, h("th", {}, group), hits.map((hit) => cell("td", hit))),
      line(label, kind, hits.map((hit) => hit.evidence[column]), isScore)]);
    return section("evidence", "Evidence", "A higher score is better, and the best of its row is green.", null,
      h("div", { class: "scroll" }, h("table", {},
        h("thead", {}, h("tr", {}, h("th", {}, "Candidate"), hits.map((hit) => cell("th", hit, hit.rank)))),
        h("tbody", {}, line("Confidence", "confidence", hits.map((hit) => hit.confidence), true, chance), line("Score", "score", hits.map((hit) => hit.score)), lines))));
  }

  formulas() {
    const columns = [
      ["Formula", (tree) => formulaOf(tree.formula)], ["Adduct", (tree) => tree.adduct],
      ["Probability", (tree) => [chance(tree.probability), bar(tree.probability)], true],
      ["Error, ppm", (tree) => fixed(tree.errorPpm, 1), true], ["Fragments", (tree) => tree.nFragments, true],
      ["Intensity explained", (tree) => `${fixed(100 * tree.explained, 0)}%`, true],
    ];
    return section("formulas", "Formulas", "By their trees, before any structure was tried.", null,
      dataTable(columns, Object.values(this.details.trees), (tree) => ({ class: tree === this.tree ? "chosen" : null })));
  }
}
