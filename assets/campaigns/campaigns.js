// The Campaigns screen: the fields of the chosen kind of sample, uploads, links and the menu.
{
  const showFields = () => {
    const form = document.querySelector("form.new");
    for (const field of form?.querySelectorAll("[data-for]") ?? []) {
      field.hidden = !field.dataset.for.split(" ").includes(form.elements.method.value);
      field.control.disabled = field.hidden && field.control.type === "file";
    }
  };

  let reading = null;

  // The limit is checked here too, because a message that is too large closes the connection.
  const readUpload = (input) => {
    const [file] = input.files;
    const { file_name, file_content } = input.form.elements;
    const limit = Number(input.dataset.limit);
    file_name.value = file_content.value = "";
    input.setCustomValidity(file?.size > limit ? `An upload may have ${limit / 2 ** 20} MB` : "");
    if (!file || !input.reportValidity()) return;
    const reader = new FileReader();
    reader.onload = () => {
      file_name.value = file.name;
      file_content.value = reader.result.split(",")[1] ?? "";
    };
    reading = new Promise((done) => (reader.onloadend = done)).then(() => (reading = null));
    reader.readAsDataURL(file);
  };

  document.addEventListener("submit", (event) => {
    if (!reading) return;
    event.preventDefault();
    event.stopPropagation();
    reading.then(() => setTimeout(() => event.target.requestSubmit()));
  }, true);

  document.addEventListener("fiberscope:update", showFields);
  document.addEventListener("change", ({ target }) => {
    if (target.type === "file") readUpload(target);
    showFields();
  });

  document.addEventListener("click", async ({ target }) => {
    if (!target.dataset.copy) return;
    const link = new URL(target.dataset.copy, location).href;
    // Browsers keep the clipboard from pages that are neither local nor encrypted.
    if (!navigator.clipboard) return void prompt("Copy this link", link);
    await navigator.clipboard.writeText(link);
    target.textContent = "Copied";
    setTimeout(() => (target.textContent = "Copy link"), 1500);
  });

  document.addEventListener("beforetoggle", ({ target }) => {
    if (target.id !== "export") return;
    const { bottom, right } = document.getElementById("export-button").getBoundingClientRect();
    target.style.inset = `${bottom + 4}px ${innerWidth - right}px auto auto`;
  }, true);
}
