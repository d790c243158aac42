// What the widgets share. Users' text only ever goes in as text nodes.
import { api } from "../../scripts/api.js";

document.head.append(element("link", { rel: "stylesheet", href: new URL("style.css", import.meta.url) }));

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

/** Calls `listener` after the node's or widget's own method of that name. */
export function after(target, method, listener) {
  const original = target[method];
  target[method] = function (...parameters) {
    const result = original?.apply(this, parameters);
    listener(...parameters);
    return result;
  };
}

export function widget(node, name) {
  return node.widgets?.find((candidate) => candidate.name === name);
}

/** Sets widgets so that the change can be undone, and counts as unsaved. */
export function setWidgets(node, values) {
  const canvas = node.graph?.list_of_graphcanvas?.[0];
  canvas?.emitBeforeChange();
  for (const [name, value] of Object.entries(values)) widget(node, name).value = value;
  canvas?.emitAfterChange();
  node.setDirtyCanvas(true, true);
}

/** Of a picture in ComfyUI's temp folder. */
export function addressOf(filename) {
  return api.apiURL(`/view?${new URLSearchParams({ filename, type: "temp" })}`);
}

export async function loadPixels(filename) {
  const response = await fetch(addressOf(filename));
  const bitmap = await createImageBitmap(await response.blob(), { colorSpaceConversion: "none" });
  const context = new OffscreenCanvas(bitmap.width, bitmap.height).getContext("2d");
  context.drawImage(bitmap, 0, 0);
  return context.getImageData(0, 0, bitmap.width, bitmap.height);
}

/** Fills a canvas from a function of the pixel's number that gives [red, green, blue]. */
export function paint(canvas, side, colourOf) {
  const image = new ImageData(side, side);
  for (let pixel = 0; pixel < side * side; pixel++) {
    image.data.set(colourOf(pixel), 4 * pixel);
    image.data[4 * pixel + 3] = 255;
  }
  canvas.width = canvas.height = side;
  canvas.getContext("2d").putImageData(image, 0, 0);
}
