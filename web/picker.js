// Picking parts by clicking, on any node with `chosen_for` (see nodes/picks.py).
// The selection lives in the node's `parts` and `chosen_for` widgets, and so in the workflow.
import { app } from "../../scripts/app.js";
import { after, element, loadPixels, paint, setWidgets, widget } from "./dom.js";
import { addPanel, onOutput } from "./panels.js";

const HIGHLIGHT = [255, 30, 20];
const STRIPE = 6;
const KIND = "kind:";

// The same syntax as st_core/selection.py.
function splitNames(text) {
  const fields = text.matchAll(/"((?:[^"]|"")*)"|([^,\s][^,\r\n]*)/g);
  return [...fields].map(([, quoted, bare]) => quoted?.replaceAll('""', '"') ?? bare.trim()).filter(Boolean);
}

function joinNames(names) {
  return names.map((name) => (/[",]|^\s|\s$/.test(name) ? `"${name.replaceAll('"', '""')}"` : name)).join(", ");
}

class Picker {
  constructor(node) {
    this.node = node;
    this.panel = addPanel(node, "picker", { getMinHeight: () => 340 });
    this.viewpoint = 0;
    this.load([]);
    onOutput(node, "scenetransporter_parts", (scenes, isWanted) => this.load(scenes, isWanted));
    for (const name of ["parts", "chosen_for"]) after(widget(node, name), "callback", () => this.refresh());
  }

  async load(scenes, isWanted) {
    if (!scenes.length) return this.panel.replaceChildren("Run the graph once to see the parts.");
    // Of a batch, the scene that the selection was made for.
    const scene = scenes.find(({ fingerprint }) => this.marks.includes(fingerprint)) ?? scenes[0];
    const load = async ({ title, picture, owners }) => ({ title, picture: await loadPixels(picture), owners: await loadPixels(owners) });
    const views = await Promise.all(scene.views.map(load));
    if (!isWanted()) return;
    Object.assign(this, { scene, views });
    this.build();
    this.refresh();
  }

  build() {
    this.canvas = element("canvas", { onclick: (event) => this.toggle(this.partUnder(event)) });
    this.viewButtons = this.views.map(({ title }, index) => element("button", { onclick: () => this.turnTo(index) }, title));
    this.partButtons = this.scene.parts.map(({ name, kind, colour, faces }, index) => {
      const swatch = element("span", { className: "swatch", style: `background: rgb(${colour.map(Number)})` });
      return element("button", { title: `${index}: ${name}, ${kind}, ${faces} faces`, onclick: () => this.toggle(index) }, swatch, name);
    });
    const kinds = [...new Set(this.scene.parts.map(({ kind }) => kind))].map((kind) => element("option", {}, KIND + kind));
    const byKind = element("select", { style: "min-width: 0; font: inherit; color: inherit; background: var(--comfy-input-bg)", title: "Adds every part of a kind", onchange: () => this.addKind(byKind) }, element("option", {}, "Add a kind"), ...kinds);
    this.warning = element(
      "div",
      { className: "row warning" },
      element("span", { className: "grow" }, "The selection was made for a different scene."),
      element("button", { onclick: () => this.save(this.named) }, "Use anyway"),
    );
    this.panel.replaceChildren(
      element("div", { className: "row" }, ...this.viewButtons, element("span", { className: "grow" }), byKind, element("button", { onclick: () => this.save([]) }, "Clear")),
      this.warning,
      element(
        "div",
        { className: "row grow" },
        element("div", { className: "grow stage" }, this.canvas),
        element("div", { className: "list stage" }, element("div", {}, ...this.partButtons)),
      ),
    );
  }

  get marks() {
    return widget(this.node, "chosen_for").value.split(/\s+/).filter(Boolean);
  }

  get keys() {
    return splitNames(widget(this.node, "parts").value);
  }

  get isStale() {
    const { marks, scene } = this;
    const isUntouched = (name) => name.startsWith(KIND) || scene.parts.some((part) => part.name === name && marks.includes(part.fingerprint));
    return marks.length > 0 && !marks.includes(scene.fingerprint) && !this.keys.every(isUntouched);
  }

  get selection() {
    return this.isStale ? new Set() : this.named;
  }

  /** Indices of the parts that the widget names, in the order that they were picked. */
  get named() {
    return new Set(this.keys.flatMap((key) => this.meantBy(key)));
  }

  meantBy(key) {
    const { parts } = this.scene;
    const where = (isMeant) => [...parts.keys()].filter((index) => isMeant(parts[index]));
    const named = where(({ name }) => name === key);
    if (named.length) return named;
    if (key.startsWith(KIND)) return where(({ kind }) => kind === key.slice(KIND.length).trim());
    return Number(key) in parts ? [Number(key)] : [];
  }

  /** As names, so that single parts can be clicked off again. */
  addKind(menu) {
    this.save(new Set([...this.selection, ...this.meantBy(menu.value)]));
    menu.selectedIndex = 0;
  }

  ownerOf(pixel) {
    const { data } = this.views[this.viewpoint].owners;
    return ((data[4 * pixel] << 16) | (data[4 * pixel + 1] << 8) | data[4 * pixel + 2]) - 1;
  }

  /** The square picture is centred in the canvas's box. */
  partUnder(event) {
    const box = this.canvas.getBoundingClientRect();
    const side = this.canvas.width;
    const scale = side / Math.min(box.width, box.height);
    const x = Math.floor((event.clientX - box.left - box.width / 2) * scale + side / 2);
    const y = Math.floor((event.clientY - box.top - box.height / 2) * scale + side / 2);
    return Math.min(x, y) < 0 || Math.max(x, y) >= side ? -1 : this.ownerOf(y * side + x);
  }

  toggle(index) {
    if (index < 0) return;
    const selection = this.selection;
    if (!selection.delete(index)) selection.add(index);
    this.save(selection);
    this.partButtons[index].scrollIntoView({ block: "nearest" });
  }

  turnTo(viewpoint) {
    this.viewpoint = viewpoint;
    this.refresh();
  }

  save(indices) {
    const picked = [...indices].map((index) => this.scene.parts[index]);
    const marks = picked.length ? [this.scene, ...picked].map(({ fingerprint }) => fingerprint) : [];
    setWidgets(this.node, { parts: joinNames(picked.map(({ name }) => name)), chosen_for: marks.join(" ") });
    this.refresh();
  }

  refresh() {
    if (!this.scene) return;
    const selection = this.selection;
    this.warning.style.display = this.isStale ? "" : "none";
    this.viewButtons.forEach((button, index) => (button.ariaPressed = index === this.viewpoint));
    this.partButtons.forEach((button, index) => (button.ariaPressed = selection.has(index)));
    const { data, width } = this.views[this.viewpoint].picture;
    paint(this.canvas, width, (pixel) => {
      const onStripe = Math.floor(((pixel % width) + Math.floor(pixel / width)) / STRIPE) % 2;
      return onStripe && selection.has(this.ownerOf(pixel)) ? HIGHLIGHT : data.subarray(4 * pixel, 4 * pixel + 3);
    });
  }
}

app.registerExtension({
  name: "SceneTransporter.Picker",
  nodeCreated(node) {
    if (!node.comfyClass?.startsWith("SceneTransporter") || !widget(node, "chosen_for")) return;
    new Picker(node);
    node.setSize([Math.max(node.size[0], 520), Math.max(node.size[1], 520)]);
  },
});
