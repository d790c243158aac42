// Routing Inspector's scrubber. It draws from one atlas that holds every step and layer (see nodes/analysis.py).
import { app } from "../../scripts/app.js";
import { after, element, loadPixels, paint, setWidgets, widget } from "./dom.js";
import { addPanel, onOutput } from "./panels.js";

const TITLES = ["Volume A's attention", "Volume B's attention", "Assignment"];

class Scrubber {
  constructor(node) {
    this.node = node;
    this.panel = addPanel(node, "scrubber", { getMinHeight: () => 310 });
    this.load([]);
    onOutput(node, "scenetransporter_routing", (traces, isWanted) => this.load(traces, isWanted));
    for (const name of ["step", "layer"]) after(widget(node, name), "callback", () => this.draw());
  }

  async load(traces, isWanted) {
    if (!traces.length) return this.panel.replaceChildren("Run the graph once, with record_trace on, to see the routing.");
    const load = async (trace) => ({ ...trace, atlas: await loadPixels(trace.atlas), picture: trace.picture && (await loadPixels(trace.picture)) });
    const loaded = await Promise.all(traces.map(load));
    if (!isWanted()) return;
    this.traces = loaded;
    this.shown = 0;
    this.canvases = TITLES.map(() => element("canvas"));
    const ramp = traces[0].heat.filter((_, level) => level % 51 === 0).map((colour) => `rgb(${colour.map(Number)})`);
    this.peaks = [element("span"), element("span")];
    const scale = (peak) => ["0", element("span", { className: "grow ramp", style: `background: linear-gradient(to right, ${ramp})` }), peak];
    const keys = [...this.peaks.map(scale), ["A blue, B red, left out grey"]];
    this.sliders = {
      step: this.slider("step", (step) => setWidgets(this.node, { step })),
      layer: this.slider("layer", (layer) => setWidgets(this.node, { layer })),
      picture: this.slider("picture", (index) => (this.shown = index)),
    };
    const figure = (canvas, index) =>
      element(
        "figure",
        { className: "grow" },
        element("figcaption", {}, TITLES[index]),
        element("div", { className: "grow stage" }, canvas),
        element("div", { className: "row key" }, ...keys[index]),
      );
    const rows = Object.values(this.sliders).map(({ row }) => row);
    this.panel.replaceChildren(element("div", { className: "row grow" }, ...this.canvases.map(figure)), ...rows.slice(0, traces.length > 1 ? 3 : 2));
    this.draw();
  }

  slider(name, choose) {
    const caption = element("span");
    const input = element("input", { type: "range", name, className: "grow", min: 0 });
    input.oninput = () => {
      choose(input.valueAsNumber);
      this.draw();
    };
    return { caption, input, row: element("label", { className: "row" }, caption, input) };
  }

  /** Moves a slider to `wanted`, where -1 is the last, and returns where it stands. */
  place(name, wanted, count, describe) {
    const { caption, input } = this.sliders[name];
    const index = wanted < 0 ? count - 1 : Math.min(wanted, count - 1);
    Object.assign(input, { max: count - 1, value: index });
    caption.textContent = describe(index);
    return index;
  }

  draw() {
    if (!this.traces) return;
    const { atlas, picture, sigmas, layers, peaks, heat, volumes, tint, heat_tint } = this.traces[this.shown];
    this.place("picture", this.shown, this.traces.length, (index) => `picture ${index}`);
    const step = this.place("step", widget(this.node, "step").value, sigmas.length, (index) => `step ${index}, sigma ${sigmas[index].toFixed(2)}`);
    const layer = this.place("layer", widget(this.node, "layer").value, layers.length, (index) => `layer ${index}` + (layers[index] === index ? "" : `, the network's ${layers[index]}`));

    const side = Math.sqrt(atlas.width);
    const moment = step * layers.length + layer;
    const size = picture?.width ?? side;
    const cell = (coordinate) => Math.floor((coordinate * side) / size);
    this.canvases.forEach((canvas, channel) => {
      const [palette, share] = channel < 2 ? [heat, heat_tint] : [volumes, tint];
      paint(canvas, size, (pixel) => {
        const patch = cell(Math.floor(pixel / size)) * side + cell(pixel % size);
        const colour = palette[atlas.data[4 * (moment * atlas.width + patch) + channel]];
        return picture ? colour.map((level) => share * level + (1 - share) * picture.data[4 * pixel]) : colour;
      });
    });
    this.peaks.forEach((label, volume) => (label.textContent = `${peaks[moment][volume].toFixed(1)}× an even share`));
  }
}

app.registerExtension({
  name: "SceneTransporter.RoutingInspector",
  nodeCreated(node) {
    if (node.comfyClass !== "SceneTransporterRoutingInspector") return;
    new Scrubber(node);
    node.setSize([Math.max(node.size[0], 640), Math.max(node.size[1], 480)]);
  },
});
