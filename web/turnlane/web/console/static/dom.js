// Building elements. A string only ever becomes a text node or an attribute's value.

const present = (children) => children.flat(Infinity).filter((child) => child || child === 0);

function build(element, classes, parts) {
  if (classes.length) element.classList.add(...classes);
  const attributes = parts[0]?.constructor === Object ? parts.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (value !== false && value != null) element.setAttribute(name, value === true ? "" : value);
  }
  element.append(...present(parts));
  return element;
}

/** h("a.quiet", {href}, "text", child). The attributes may be left out; null and false children are skipped. */
export function h(selector, ...parts) {
  const [tag, ...classes] = selector.split(".");
  return build(document.createElement(tag), classes, parts);
}

export function svg(selector, ...parts) {
  const [tag, ...classes] = selector.split(".");
  return build(document.createElementNS("http://www.w3.org/2000/svg", tag), classes, parts);
}

/** Set an element's children. Those that stay are not moved, which would cost them focus and selection. */
export function fill(parent, ...children) {
  const wanted = present(children).map((child) => (child instanceof Node ? child : new Text(child)));
  const kept = new Set(wanted);
  const focused = document.activeElement;
  for (const old of [...parent.childNodes]) if (!kept.has(old)) old.remove();
  let next = parent.firstChild;
  for (const child of wanted) {
    if (child === next) next = next.nextSibling;
    else parent.insertBefore(child, next);
  }
  // A child that changed places has lost the focus.
  if (document.activeElement !== focused && parent.contains(focused)) focused.focus({ preventScroll: true });
  return parent;
}

/** `fill` for new drawings of one thing: the focus goes to the control that replaces the one that had it. */
export function redraw(parent, ...children) {
  const focused = parent.contains(document.activeElement) && document.activeElement;
  fill(parent, ...children);
  if (focused && !focused.isConnected) {
    const controls = [...parent.querySelectorAll(focused.localName)];
    controls.find((control) => control.textContent === focused.textContent)?.focus({ preventScroll: true });
  }
  return parent;
}

/** Wraps `draw` so that it gives the same elements again while its arguments' JSON is unchanged. */
export function remembered(draw) {
  let seen, drawn;
  return (...data) => {
    const now = JSON.stringify(data);
    if (now !== seen) [seen, drawn] = [now, draw(...data)];
    return drawn;
  };
}

export function download(name, content) {
  const href = URL.createObjectURL(new Blob([content]));
  h("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
