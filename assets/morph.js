// Brings an element's contents in line with new HTML, keeping focus, open menus and drags alive.
// An element whose id changes is replaced whole, with whatever had been typed into it.
{
  const patch = (old, fresh) => {
    if (old.isEqualNode(fresh)) return;
    if (old.nodeName !== fresh.nodeName || old.id !== fresh.id || !old.attributes) {
      old.replaceWith(fresh);
      return;
    }
    const { value, checked } = fresh;
    for (const { name } of [...old.attributes]) {
      if (!fresh.hasAttribute(name)) old.removeAttribute(name);
    }
    for (const { name, value } of fresh.attributes) {
      if (old.getAttribute(name) !== value) old.setAttribute(name, value);
    }
    patchChildren(old, fresh);
    if (old.matches("input, select") && old !== document.activeElement) {
      Object.assign(old, { value, checked });
    }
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
