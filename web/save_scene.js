// Gives Save Scene ComfyUI's own 3D viewer, and its patterns in file names.
import { app } from "../../scripts/app.js";
import { widget } from "./dom.js";

const NODE = "SceneTransporterSaveScene";

app.registerExtension({
  name: "SceneTransporter.SaveScene",
  beforeRegisterNodeDef(_nodeType, definition) {
    if (definition.name === NODE) definition.input.required.image = ["PREVIEW_3D"];
  },
  nodeCreated(node) {
    if (node.comfyClass !== NODE) return;
    // ComfyUI fills in %date:yyyy-MM-dd% and the like only for its own save nodes.
    const prefix = widget(node, "filename_prefix");
    prefix.serializeValue = () => window.comfyAPI.utils.applyTextReplacements(app, prefix.value);
    // The viewer has no public hook: its extension serves only the class SaveGLB, and checks before it first awaits.
    node.constructor.comfyClass = "SaveGLB";
    try {
      app.extensions.find((extension) => extension.name === "Comfy.SaveGLB")?.nodeCreated(node, app);
    } finally {
      node.constructor.comfyClass = NODE;
    }
    node.setSize([node.size[0], Math.max(node.size[1], 760)]);
  },
});
