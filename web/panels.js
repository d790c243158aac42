// The one way that a panel is filled: from what its node last returned, wherever ComfyUI has stored that.
// Undo and a change of tab rebuild the nodes, and a run may end while its tab is away, so `onExecuted` is not enough.
import { api } from "../../scripts/api.js";
import { app } from "../../scripts/app.js";
import { after, element } from "./dom.js";

const shown = new WeakMap(); // each node's last output, as JSON

const storeKey = (node) => (node.graph.isRootGraph ? node.id : `${node.graph.id}:${node.id}`);
const storedOutput = (node) => app.nodeOutputs[storeKey(node)];

/** Hands the node its stored output, as if it had just run. */
export function replay(node) {
  node.onExecuted?.(storedOutput(node) ?? {});
}

/** Calls `show` with the list under `key` in each new output of the node; it is empty when there is none. */
export function onOutput(node, key, show) {
  if (!shown.has(node)) {
    shown.set(node, "{}");
    after(node, "onExecuted", (output) => shown.set(node, JSON.stringify(output ?? {})));
  }
  let latest;
  after(node, "onExecuted", (output) => {
    const own = (latest = {});
    show(output?.[key] ?? [], () => latest === own); // the second tells a slow load that it is still wanted
  });
}

/** A panel under the node's own widgets. It holds no value, so it is not saved. */
export function addPanel(node, name, options) {
  const panel = element("div", { className: `scenetransporter ${name}` });
  node.addDOMWidget(name, "div", panel, { serialize: false, hideOnZoom: false, ...options }).serialize = false;
  return panel;
}

export function growToFit(node) {
  const [, height] = node.computeSize();
  if (height > node.size[1]) node.setSize([node.size[0], height]);
  node.setDirtyCanvas(true, true);
}

function refreshPanels() {
  const graphs = [app.rootGraph, ...app.rootGraph.subgraphs.values()];
  for (const node of graphs.flatMap((graph) => graph.nodes)) {
    if (shown.has(node) && shown.get(node) !== JSON.stringify(storedOutput(node) ?? {})) replay(node);
  }
}

/** From an id such as "7:3", node 3 in the subgraph that node 7 stands for. */
function nodeThatRan(id) {
  return String(id).split(":").reduce((outer, step) => outer?.subgraph?.getNodeById(step), { subgraph: app.rootGraph });
}

/** ComfyUI drops the outputs that arrive before it has been told the run's id, as cached ones often do. */
function storeEarlyOutputs() {
  const queuePrompt = api.queuePrompt;
  api.queuePrompt = async function (...parameters) {
    const workflow = app.extensionManager.workflow.activeWorkflow;
    const early = [];
    const keep = ({ detail }) => early.push(detail);
    api.addEventListener("executed", keep);
    const queued = await queuePrompt.apply(this, parameters).finally(() => api.removeEventListener("executed", keep));
    if (workflow !== app.extensionManager.workflow.activeWorkflow) return queued;
    for (const { prompt_id, display_node, output } of early) {
      const node = prompt_id === queued.prompt_id && output && nodeThatRan(display_node);
      if (node && shown.has(node)) app.nodeOutputs[storeKey(node)] = output;
    }
    refreshPanels();
    return queued;
  };
}

app.registerExtension({ name: "SceneTransporter.Panels", setup: storeEarlyOutputs, onNodeOutputsUpdated: refreshPanels });
