// The measured spectrum, mirrored against a candidate's predicted one.

const PLOT = { width: 640, left: 40, right: 630, top: 40, half: 122 };
const PEAK_KINDS = {
  fragment: ["With a substructure", COLOURS.blue],
  formula: ["Formula only", COLOURS.sky],
  other: ["Precursor or unexplained", COLOURS.faint],
};

function axisTicks(low, high) {
  const power = 10 ** Math.floor(Math.log10((high - low) / 8));
  const step = [1, 2, 5, 10].map((factor) => factor * power).find((one) => (high - low) / one <= 9);
  const first = Math.ceil(low / step);
  return Array.from({ length: Math.floor(high / step) - first + 1 }, (_, i) => Number(((first + i) * step).toPrecision(10)));
}

class MirrorPlot {
  // Peaks are { mz, height, kind }, with heights in percent. `onPeak` hears of the one under the pointer.
  constructor(peaks, predicted, precursorMz, onPeak) {
    Object.assign(this, { peaks, predicted, precursorMz, onPeak, roots: false, marked: null, dragStart: null });
    const masses = [...peaks, ...predicted].map((peak) => peak.mz).concat(precursorMz ?? []);
    const [low, high] = [Math.min(...masses), Math.max(...masses)];
    this.range = this.whole = [Math.max(0, low - 5 - 0.04 * (high - low)), high + 5 + 0.04 * (high - low)];
    this.element = h("div", {
      id: "plot",
      onpointerdown: (event) => (this.dragStart = this.pointOf(event).x),
      onpointermove: (event) => this.move(this.pointOf(event)),
      onpointerup: (event) => this.release(this.pointOf(event).x),
      onpointerleave: () => this.release(this.dragStart),
      ondblclick: () => this.zoom(this.whole),
    });
    this.draw();
  }

  x(mz) { return PLOT.left + ((mz - this.range[0]) / (this.range[1] - this.range[0])) * (PLOT.right - PLOT.left); }
  mzAt(x) { return this.range[0] + ((x - PLOT.left) / (PLOT.right - PLOT.left)) * (this.range[1] - this.range[0]); }
  y(height, side = 1) { return PLOT.top + PLOT.half * (1 - side * (Math.min(height, 100) / 100) ** (this.roots ? 0.5 : 1)); }
  visible(peaks) { return peaks.filter((peak) => peak.mz >= this.range[0] && peak.mz <= this.range[1]); }
  pointOf(event) { return new DOMPoint(event.clientX, event.clientY).matrixTransform(this.svg.getScreenCTM().inverse()); }

  move({ x, y }) {
    if (this.dragStart !== null) {
      fill(this.band, { x: Math.min(x, this.dragStart), width: Math.abs(x - this.dragStart) }, []);
      return;
    }
    const distance = (peak) => Math.hypot(this.x(peak.mz) - x, 0.2 * Math.max(0, this.y(peak.height) - y));
    const [nearest] = this.visible(this.peaks).sort((a, b) => distance(a) - distance(b));
    if (nearest && nearest !== this.marked && distance(nearest) < 14) this.onPeak(nearest);
  }

  release(x) {
    const start = this.dragStart;
    this.dragStart = null;
    this.band.setAttribute("width", 0);
    if (start === null || Math.abs(x - start) < 6) return;
    const [low, high] = [this.mzAt(Math.min(x, start)), this.mzAt(Math.max(x, start))];
    this.zoom([low, Math.max(high, low + 0.01)]);
  }

  zoom(range) {
    this.range = range;
    this.draw();
  }

  mark(peak) {
    this.marked = peak;
    const shown = peak && this.visible([peak]).length > 0;
    this.marker.setAttribute("d", shown ? `M${this.x(peak.mz)} ${this.y(0)}V${this.y(peak.height)}` : "");
  }

  draw() {
    const bottom = this.y(this.predicted.length ? 100 : 0, -1) + 14;
    const sticks = (peaks, stroke, side) => s("path", {
      stroke, "stroke-width": 1.6,
      d: this.visible(peaks).map((peak) => `M${this.x(peak.mz).toFixed(1)} ${this.y(0)}V${this.y(peak.height, side).toFixed(1)}`).join(""),
    });
    this.marker = s("path", { stroke: "#cde6f6", "stroke-width": 9, "stroke-linecap": "round" });
    this.band = s("rect", { y: PLOT.top, height: bottom - PLOT.top, width: 0, fill: COLOURS.blue, "fill-opacity": 0.12 });
    this.svg = figure([0, 0, PLOT.width, bottom + 22], { "font-size": 10.5, fill: COLOURS.muted, "aria-label": "Spectrum" },
      this.axes(bottom), this.legend(), this.marker,
      Object.entries(PEAK_KINDS).reverse().map(([kind, [, colour]]) => sticks(this.peaks.filter((peak) => peak.kind === kind), colour, 1)),
      sticks(this.predicted, COLOURS.orange, -1), this.labels(this.peaks, 1), this.labels(this.predicted, -1), this.band);
    show(this.element, this.svg);
    this.mark(this.marked);
  }

  axes(bottom) {
    const rule = (y, stroke) => s("path", { d: `M${PLOT.left} ${y}H${PLOT.right}`, stroke });
    const levels = (this.predicted.length ? [1, -1] : [1]).flatMap((side) => [this.roots ? 25 : 50, 100].map((level) => [level, side]));
    const precursor = this.visible([{ mz: this.precursorMz ?? -1 }]).map(({ mz }) =>
      s("path", { d: `M${this.x(mz)} ${this.y(0) + 2}l4 7h-8z`, fill: COLOURS.ink }, s("title", {}, "Precursor")));
    return [
      [[0, 1], ...levels].map(([level, side]) => [
        rule(this.y(level, side), level ? "#edf0f4" : COLOURS.faint),
        s("text", { x: PLOT.left - 5, y: this.y(level, side) + 3.5, "text-anchor": "end" }, `${level}%`)]),
      rule(bottom, COLOURS.faint), precursor,
      s("text", { x: 4, y: bottom + 16, "font-style": "italic" }, "m/z"),
      axisTicks(...this.range).map((mz) => [
        s("path", { d: `M${this.x(mz)} ${bottom}v4`, stroke: COLOURS.faint }),
        s("text", { x: this.x(mz), y: bottom + 16, "text-anchor": "middle" }, String(mz))]),
    ];
  }

  legend() {
    const entries = Object.entries(PEAK_KINDS).filter(([kind]) => this.peaks.some((peak) => peak.kind === kind)).map(([, entry]) => entry);
    if (this.predicted.length) entries.push(["Predicted", COLOURS.orange]);
    let next = PLOT.left;
    return entries.map(([label, colour]) => {
      const x = next;
      next += 28 + 5.2 * label.length;
      return [s("rect", { x, y: 5, width: 9, height: 9, rx: 2, fill: colour }), s("text", { x: x + 13, y: 13 }, label)];
    });
  }

  // The strongest peaks are labelled, wherever no stronger one is in the way.
  labels(peaks, side) {
    const stronger = [];
    return this.visible(peaks).sort((a, b) => b.height - a.height).slice(0, side > 0 ? 20 : 8).map((peak) => {
      const [x, y] = [this.x(peak.mz), this.y(peak.height, side)];
      const free = stronger.every((other) => Math.abs(other.x - x) > (other.free && Math.abs(other.y - y) < 12 ? 46 : 23));
      stronger.push({ x, y, free });
      return free && s("text", { x: Math.min(x, PLOT.width - 24), y: y + (side > 0 ? -5 : 11), "text-anchor": "middle", "font-size": 10 }, peak.mz.toFixed(4));
    });
  }
}
