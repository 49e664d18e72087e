// Builds and updates the page. A string only ever becomes a text node or an attribute's value.
/* global document, Node */

/** @typedef {Node | string | false | null | undefined | Child[]} Child */

/**
 * @param {string} name A tag and its classes, as in `p.chip.good`.
 * @param {...Child} children Those that are false, null or empty are left out.
 */
export function html(name, ...children) {
  const [tag, ...classes] = name.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  element.append(...children.flat(Infinity).filter(Boolean));
  return element;
}

/**
 * @param {string} tag
 * @param {Record<string, string | number>} attributes
 * @param {...Node} children
 */
export function svg(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, String(value));
  element.append(...children);
  return element;
}

/**
 * Gives an element these children, touching only what differs. So a selection, the focus and an
 * open `details` outlast each refresh.
 * @param {Element} parent
 * @param {...Child} children
 */
export function update(parent, ...children) {
  const wanted = [...html("div", children).childNodes];
  while (parent.childNodes.length > wanted.length) parent.lastChild.remove();
  wanted.forEach((next, at) => {
    const shown = parent.childNodes[at];
    if (!shown) parent.append(next);
    else if (shown.nodeName !== next.nodeName) shown.replaceWith(next);
    else if (!shown.isEqualNode(next)) amend(shown, next);
  });
}

/** @param {Node} shown @param {Node} next */
function amend(shown, next) {
  if (shown.nodeType === Node.TEXT_NODE) {
    shown.nodeValue = next.nodeValue;
    return;
  }
  for (const name of shown.getAttributeNames()) {
    if (name !== "open" && !next.hasAttribute(name)) shown.removeAttribute(name);
  }
  for (const { name, value } of next.attributes) shown.setAttribute(name, value);
  update(shown, [...next.childNodes]);
}
