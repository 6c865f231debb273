// Sends Python a chosen or dropped file. What is too large for one message is refused here, as it
// would cost the page its connection.
{
  const chooser = document.querySelector("#opening [type=file]");
  const menu = document.getElementById("opening");

  const refuses = (field, bytes) => {
    const limit = Number(field.dataset.limit);
    const advice = `That is over ${limit >> 20} MB: give it to \`fiberscope open\``;
    field.setCustomValidity(bytes > limit ? advice : "");
    return bytes > limit;
  };

  const open = (file) => {
    if (refuses(chooser, file.size)) {
      menu.showPopover();
      return chooser.reportValidity();
    }
    const reader = new FileReader();
    reader.onload = () => {
      const content = reader.result.split(";base64,")[1] ?? "";
      fiberscope.send("file", { name: file.name, content });
    };
    reader.readAsDataURL(file);
    menu.hidePopover();
    document.activeElement.blur();
  };

  // A campaign's queue takes no file, and must not be replaced by one either.
  const hasFiles = (event) => event.dataTransfer.types.includes("Files");
  addEventListener("dragover", (event) => hasFiles(event) && event.preventDefault());
  addEventListener("drop", (event) => {
    if (!hasFiles(event)) return;
    event.preventDefault();
    const { files } = event.dataTransfer;
    if (!chooser) return;
    if (files.length === 1) return open(files[0]);
    chooser.setCustomValidity("Drop one file at a time, or give the folder to `fiberscope open`");
    menu.showPopover();
    chooser.reportValidity();
  });
  chooser?.addEventListener("change", () => {
    if (chooser.files.length) open(chooser.files[0]);
    chooser.value = "";
  });
  menu?.addEventListener("input", ({ target }) => {
    if (target.name === "text") refuses(target, new Blob([target.value]).size);
  });
}
