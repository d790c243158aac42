// ComfyUI fills in %date:yyyy-MM-dd% and the like only for its own save nodes.
import { app } from "../../scripts/app.js";
import { widget } from "./dom.js";

app.registerExtension({
  name: "SceneTransporter.Prefixes",
  nodeCreated(node) {
    const prefix = node.comfyClass?.startsWith("SceneTransporter") && widget(node, "filename_prefix");
    if (prefix) prefix.serializeValue = () => window.comfyAPI.utils.applyTextReplacements(app, prefix.value);
  },
});
