// Routing Inspector's scrubber. It draws from one atlas that holds every step and layer (see nodes/analysis.py).
import { app } from "../../scripts/app.js";
import { addPanel, after, element, loadPixels, paint, setWidgets, widget } from "./dom.js";

const TITLES = ["Volume A's attention", "Volume B's attention", "Assignment: A blue, B red"];

class Scrubber {
  constructor(node) {
    this.node = node;
    this.panel = addPanel(node, "scrubber", { getMinHeight: () => 290 });
    this.panel.append("Run the graph once, with record_trace on, to see the routing.");
    after(node, "onExecuted", (output) => this.load(output?.scenetransporter_routing));
    for (const name of ["step", "layer"]) after(widget(node, name), "callback", () => this.draw());
  }

  async load(traces) {
    if (!traces?.length) return;
    const load = async (trace) => ({ ...trace, atlas: await loadPixels(trace.atlas), picture: trace.picture && (await loadPixels(trace.picture)) });
    this.traces = await Promise.all(traces.map(load));
    this.shown = 0;
    this.canvases = TITLES.map(() => element("canvas"));
    this.sliders = {
      step: this.slider("step", (step) => setWidgets(this.node, { step })),
      layer: this.slider("layer", (layer) => setWidgets(this.node, { layer })),
      picture: this.slider("picture", (index) => (this.shown = index)),
    };
    const figure = (canvas, index) =>
      element("figure", { className: "grow" }, element("div", { className: "grow stage" }, canvas), element("figcaption", {}, TITLES[index]));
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
    const { atlas, picture, sigmas, layers, heat, volumes, tint } = this.traces[this.shown];
    this.place("picture", this.shown, this.traces.length, (index) => `picture ${index}`);
    const step = this.place("step", widget(this.node, "step").value, sigmas.length, (index) => `step ${index}, sigma ${sigmas[index].toFixed(2)}`);
    const layer = this.place("layer", widget(this.node, "layer").value, layers.length, (index) => `layer ${layers[index]}`);

    const side = Math.sqrt(atlas.width);
    const valueAt = (patch, channel) => atlas.data[4 * ((step * layers.length + layer) * atlas.width + patch) + channel];
    for (const volume of [0, 1]) paint(this.canvases[volume], side, (patch) => heat[valueAt(patch, volume)]);
    const size = picture?.width ?? side;
    const cell = (coordinate) => Math.floor((coordinate * side) / size);
    paint(this.canvases[2], size, (pixel) => {
      const colour = volumes[valueAt(cell(Math.floor(pixel / size)) * side + cell(pixel % size), 2)];
      return picture ? colour.map((channel) => tint * channel + (1 - tint) * picture.data[4 * pixel]) : colour;
    });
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
