// Shows a line of text on the nodes that have something to tell: part counts, what was dropped, where files went.
import { app } from "../../scripts/app.js";
import { addPanel, after } from "./dom.js";

const REPORTING = ["DecodeParts", "SeparateParts", "Simplify", "SaveScene", "LoadScene", "ClusteringProbe", "SceneMetrics"];
const HEIGHT = 52;

app.registerExtension({
  name: "SceneTransporter.Report",
  nodeCreated(node) {
    if (!REPORTING.some((name) => node.comfyClass === `SceneTransporter${name}`)) return;
    const panel = addPanel(node, "report", { getMinHeight: () => HEIGHT, getMaxHeight: () => HEIGHT });
    after(node, "onExecuted", (output) => {
      panel.textContent = output?.scenetransporter_report?.join("\n") ?? "";
    });
  },
});
