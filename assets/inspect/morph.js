// Brings an element's contents in line with new HTML, keeping focus, open menus and drags alive.
// A form whose id changes is another form: whatever had been typed into it is cleared.
{
  const patch = (old, fresh) => {
    if (old.isEqualNode(fresh)) return;
    if (old.nodeName !== fresh.nodeName || !old.attributes) {
      old.replaceWith(fresh);
      return;
    }
    const { value } = fresh;
    const renewed = old.nodeName === "FORM" && old.id !== fresh.id;
    for (const { name } of [...old.attributes]) {
      if (!fresh.hasAttribute(name)) old.removeAttribute(name);
    }
    for (const { name, value } of fresh.attributes) {
      if (old.getAttribute(name) !== value) old.setAttribute(name, value);
    }
    patchChildren(old, fresh);
    if (renewed) old.reset();
    else if (old.matches("input, select") && old !== document.activeElement) old.value = value;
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
