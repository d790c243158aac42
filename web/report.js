// Shows what a node has to tell: part counts, what was dropped, where files went, and pictures of its result.
import { app } from "../../scripts/app.js";
import { addressOf, element } from "./dom.js";
import { addPanel, growToFit, onOutput } from "./panels.js";

const LINE = 15;
const CHARACTER = 6.2;
const MARGINS = 24;
const MOST_LINES = 12; // past this it scrolls
// Pictures take whatever room is spare, so that they never push a saved workflow's node over its neighbour.
const ROOM_FOR_PICTURES = {
  SceneTransporterPrepareImage: 280,
  SceneTransporterColourFromPicture: 280,
  SceneTransporterPickBestScene: 320,
  SceneTransporterNameParts: 280,
  SceneTransporterAssignVolumes: 380,
  SceneTransporterPreviewPaint: 320,
};

function addReport(node, text, gallery) {
  const textHeight = () => {
    const rows = (line) => Math.ceil((CHARACTER * (line.length || 1)) / (node.size[0] - MARGINS));
    const count = text.textContent.split("\n").reduce((sum, line) => sum + rows(line), 0);
    return MARGINS + LINE * Math.min(count, MOST_LINES);
  };
  const getMaxHeight = () => (gallery.childElementCount ? Infinity : textHeight());
  addPanel(node, "report", { getMinHeight: textHeight, getMaxHeight }).append(text, gallery);
}

app.registerExtension({
  name: "SceneTransporter.Report",
  nodeCreated(node) {
    if (!node.comfyClass?.startsWith("SceneTransporter")) return;
    node.setSize([node.size[0], node.size[1] + (ROOM_FOR_PICTURES[node.comfyClass] ?? 0)]);
    const text = element("div", { className: "text" });
    const gallery = element("div", { className: "grow gallery" });
    onOutput(node, "scenetransporter_pictures", (names) => {
      gallery.replaceChildren(...names.map((name) => element("div", { className: "stage" }, element("img", { src: addressOf(name) }))));
    });
    onOutput(node, "scenetransporter_report", (texts) => {
      text.textContent = texts.join("\n");
      if (!texts.length) return;
      if (!text.parentElement) addReport(node, text, gallery);
      growToFit(node);
    });
  },
});
