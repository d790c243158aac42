// Save Scene's viewer, its ZIP downloads, and our own picture where the viewer cannot be had.
import { api } from "../../scripts/api.js";
import { app } from "../../scripts/app.js";
import { element, widget } from "./dom.js";
import { addPanel, onOutput, replay } from "./panels.js";
import { addViewerInput, attachViewer } from "./viewer.js";

const NODE = "SceneTransporterSaveScene";
const ROW = 46;

const address = (kind, folder) => api.apiURL(`/scenetransporter/${kind}?${new URLSearchParams({ folder })}`);

async function download(folder) {
  if ((await fetch(address("zip", folder), { method: "HEAD" })).ok) {
    element("a", { href: address("zip", folder), download: "" }).click();
  } else {
    app.extensionManager.toast.add({ severity: "error", summary: `output/${folder} is gone. Run the graph again to save it.` });
  }
}

function addDownloads(node) {
  const panel = addPanel(node, "downloads", { getMinHeight: () => ROW, getMaxHeight: () => ROW });
  onOutput(node, "3d", (files) => {
    const button = ({ subfolder }) => element("button", { onclick: () => download(subfolder) }, `Download ${subfolder.split("/").pop()}.zip`);
    panel.replaceChildren(...files.map(button));
  });
}

function addPicture(node, reason) {
  const viewer = widget(node, "image");
  if (viewer) viewer.hidden = viewer.options.hidden = true;
  const panel = addPanel(node, "fallback", { getMinHeight: () => 300 });
  const stage = element("div", { className: "grow stage" });
  panel.append(element("div", { className: "warning" }, `The 3D viewer is missing (${reason}), so this is a still picture.`), stage);
  onOutput(node, "3d", (files) => {
    stage.replaceChildren(...files.slice(0, 1).map(({ subfolder }) => element("img", { src: address("picture", subfolder) })));
  });
}

app.registerExtension({
  name: "SceneTransporter.SaveScene",
  beforeRegisterNodeDef(_nodeType, definition) {
    if (definition.name === NODE) addViewerInput(definition);
  },
  async nodeCreated(node) {
    if (node.comfyClass !== NODE) return;
    addDownloads(node);
    node.setSize([Math.max(node.size[0], 400), Math.max(node.size[1], 1000)]);
    await attachViewer(node).catch((error) => addPicture(node, error.message));
    if (node.graph) replay(node);
  },
});
