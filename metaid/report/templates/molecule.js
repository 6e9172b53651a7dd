// Skeletal formulas, from the drawings of depiction.py. A bond is 30 units long.

const ELEMENT_COLOURS = { N: "#214dbf", O: "#cc2626", S: "#a68000", P: "#c86400", F: "#008c33", Cl: "#008c33", Br: "#96410f", I: "#8a1a9b" };
const LABEL_RADIUS = 8.5, BOND_GAP = 5;

// `marked` atoms get a halo, and with `fade` the others pale. A `pattern` labels the carbons whose hydrogens it fixes.
function drawMolecule(drawing, { marked = [], fade = false, pattern = false, least = [190, 110] } = {}) {
  const { atoms, xy, bonds } = drawing;
  const inside = new Set(marked);
  const neighbours = atoms.map(() => []);
  for (const [a, b] of bonds) neighbours[a].push(b), neighbours[b].push(a);
  const labelled = atoms.map(([symbol, hydrogens, charge], i) =>
    symbol !== "C" || charge !== 0 || !neighbours[i].length || (pattern && hydrogens > 0));
  const pale = (...ends) => fade && inside.size > 0 && !ends.every((atom) => inside.has(atom));
  const haloed = [...marked.map((a) => [a, a]), ...bonds.filter(([a, b]) => inside.has(a) && inside.has(b))];
  const size = [0, 1].map((axis) => Math.max(...xy.map((point) => point[axis])));
  const [width, height] = [Math.max(size[0] + 64, least[0]), Math.max(size[1] + 32, least[1])];
  return figure([(size[0] - width) / 2, (size[1] - height) / 2, width, height],
    { class: "molecule", "stroke-linecap": "round", "font-size": 14, "aria-label": "Structure" },
    marked.length > 0 && s("path", { class: "halo", d: haloed.map(([a, b]) => `M${xy[a]}L${xy[b]}`).join(""), stroke: "#cde6f6", "stroke-width": 21 }),
    bonds.map((bond) => s("g", { stroke: pale(bond[0], bond[1]) ? COLOURS.faint : COLOURS.ink, "stroke-width": 1.5 },
      bondLines(drawing, bond, neighbours, labelled))),
    atoms.map((atom, i) => labelled[i] && atomLabel(atom, xy[i], neighbours[i].map((other) => xy[other]), pale(i))));
}

function bondLines({ xy, rings }, [a, b, order], neighbours, labelled) {
  const [[x, y], [endX, endY]] = [xy[a], xy[b]];
  const length = Math.hypot(endX - x, endY - y) || 1;
  const [dx, dy] = [(endX - x) / length, (endY - y) / length];
  const line = (offset, inset = 0, dashes = null) => {
    const [from, to] = [labelled[a] ? LABEL_RADIUS : inset, length - (labelled[b] ? LABEL_RADIUS : inset)];
    const at = (along) => `${(x + dx * along - dy * offset).toFixed(1)} ${(y + dy * along + dx * offset).toFixed(1)}`;
    return s("path", { d: `M${at(from)}L${at(to)}`, "stroke-dasharray": dashes });
  };
  if (order === 1) return [line(0)];
  if (order === 3) return [line(0), line(BOND_GAP, 2), line(-BOND_GAP, 2)];
  if (order === 2 && Math.min(neighbours[a].length, neighbours[b].length) === 1) return [line(BOND_GAP / 2), line(-BOND_GAP / 2)];
  // The second line lies inside the bond's ring, the most unsaturated if it has two, or else towards its neighbours.
  const crowding = (ring) => ring.reduce((sum, atom) => sum + neighbours[atom].length, 0) / ring.length + Math.abs(ring.length - 6);
  const [ring] = rings.filter((one) => one.includes(a) && one.includes(b)).sort((p, q) => crowding(p) - crowding(q));
  const side = (ring ?? [...neighbours[a], ...neighbours[b]]).reduce((sum, i) => sum + (xy[i][1] - y) * dx - (xy[i][0] - x) * dy, 0);
  return [line(0), line(side < 0 ? -BOND_GAP : BOND_GAP, 4, order === 2 ? null : "2 4")];
}

// The symbol is centred on its atom, and hydrogens go to the side that the bonds leave free.
function atomLabel([symbol, hydrogens, charge], [x, y], others, pale) {
  const pull = [x, y].map((own, axis) => others.reduce((sum, other) => sum + other[axis] - own, 0));
  const stacked = others.length > 1 && Math.abs(pull[1]) > 2 * Math.abs(pull[0]);
  const left = !stacked && pull[0] > 3;
  const half = symbol.length > 1 ? 8 : 5.4;
  const attached = hydrogens > 0 && "H" + (hydrogens > 1 ? "₀₁₂₃₄"[hydrogens] : "");
  const place = stacked ? { x: x - 5, y: y + 5 - 13 * Math.sign(pull[1]) } : { x: x + (left ? -half : half), y: y + 5 };
  const chargeX = x + half + (attached && !left && !stacked ? 7 + 4 * attached.length : 0);
  return s("g", { fill: pale ? COLOURS.faint : ELEMENT_COLOURS[symbol] ?? COLOURS.ink },
    s("text", { x, y: y + 5, "text-anchor": "middle" }, symbol),
    attached && s("text", { ...place, "text-anchor": left ? "end" : "start" }, attached),
    charge !== 0 && s("text", { x: chargeX, y: y - 2, "font-size": 11 }, `${Math.abs(charge) > 1 ? Math.abs(charge) : ""}${charge > 0 ? "+" : "−"}`));
}
