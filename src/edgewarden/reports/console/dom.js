// Building and updating elements. Data enters the page only through these, and only as text.

const SVG_NAMESPACE = document.querySelector("svg").namespaceURI;
const HANDLERS = ["onclick", "oninput", "onsubmit", "onpointermove", "onpointerleave"];

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (HANDLERS.includes(name)) node[name] = value;
    else if (value !== false && value != null) node.setAttribute(name, value === true ? "" : value);
  }
  for (const child of children.flat(Infinity)) if (child) node.append(child);
  return node;
}

/** An HTML element, as in h("p.faint", {}, "text"). Children that are falsy are left out. */
export function h(selector, attributes = {}, ...children) {
  const [tag, ...classes] = selector.split(".");
  const className = [...classes, attributes.class].filter(Boolean).join(" ");
  return fill(document.createElement(tag), { ...attributes, class: className || null }, children);
}

export function svg(tag, attributes = {}, ...children) {
  return fill(document.createElementNS(SVG_NAMESPACE, tag), attributes, children);
}

const identity = (node) => `${node.nodeName} ${node.dataset?.key ?? ""}`;

/**
 * Give `parent` these children, reusing the nodes that it has. Focus, selection, half-typed text
 * and a playing clip all survive an update. Siblings that may change places carry a `data-key`.
 */
export function patch(parent, children) {
  const unused = Map.groupBy(parent.childNodes, identity);
  const nodes = children.flat(Infinity).filter(Boolean).map((wanted) => {
    const old = unused.get(identity(wanted))?.shift();
    return old ? update(old, wanted) : wanted;
  });
  for (const node of [...unused.values()].flat()) node.remove();
  let next = parent.firstChild;
  for (const node of nodes) {
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
  }
}

function update(old, wanted) {
  if (old.nodeType === Node.TEXT_NODE) {
    if (old.data !== wanted.data) old.data = wanted.data;
    return old;
  }
  for (const name of old.getAttributeNames()) {
    if (name !== "open" && !wanted.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of wanted.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  for (const name of HANDLERS) old[name] = wanted[name];
  patch(old, [...wanted.childNodes]);
  // A filter shows what the address says, unless it is being typed in.
  if ("filter" in old.dataset && old !== document.activeElement) old.value = old.dataset.filter;
  return old;
}
