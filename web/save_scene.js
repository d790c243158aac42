// Gives Save Scene ComfyUI's own 3D viewer.
import { app } from "../../scripts/app.js";

const NODE = "SceneTransporterSaveScene";

app.registerExtension({
  name: "SceneTransporter.SaveScene",
  beforeRegisterNodeDef(_nodeType, definition) {
    if (definition.name === NODE) definition.input.required.image = ["PREVIEW_3D"];
  },
  nodeCreated(node) {
    if (node.comfyClass !== NODE) return;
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
