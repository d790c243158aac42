// Workflows store widgets by position. Those of 0.1.0 have the viewer's file name where Save Scene now has `urdf`.
import { app } from "../../scripts/app.js";
import { after, widget } from "./dom.js";

app.registerExtension({
  name: "SceneTransporter.StoredWidgets",
  nodeCreated(node) {
    if (node.comfyClass !== "SceneTransporterSaveScene") return;
    after(node, "onConfigure", () => {
      const urdf = widget(node, "urdf");
      if (typeof urdf.value !== "boolean") urdf.value = false;
    });
  },
});
