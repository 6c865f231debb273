// Brings an element's contents in line with new HTML, keeping focus, open menus and drags alive.
// The label form's values are left to notes.js.
{
  const patch = (old, fresh) => {
    if (old.isEqualNode(fresh)) return;
    if (old.nodeName !== fresh.nodeName || !old.attributes) {
      old.replaceWith(fresh);
      return;
    }
    const { value } = fresh;
    for (const { name } of [...old.attributes]) {
      if (!fresh.hasAttribute(name)) old.removeAttribute(name);
    }
    for (const { name, value } of fresh.attributes) {
      if (old.getAttribute(name) !== value) old.setAttribute(name, value);
    }
    patchChildren(old, fresh);
    const idle = old !== document.activeElement && !old.closest("#label");
    if (old.matches("input, select") && idle) old.value = value;
  };

  const patchChildren = (old, fresh) => {
    const before = [...old.childNodes];
    const after = [...fresh.childNodes];
    after.forEach((node, i) => (before[i] ? patch(before[i], node) : old.append(node)));
    before.slice(after.length).forEach((node) => node.remove());
  };

  fiberscope.morph = (element, html) => {
    const template = document.createElement("template");
    template.innerHTML = html;
    patchChildren(element, template.content);
  };
}
