// Keeps unsaved notes through a reload, such as the one that follows a lost connection.
{
  const form = () => document.querySelector("form[data-spectrum]");

  addEventListener("pagehide", () => {
    if (!form()) return;
    // The id stands for the spectrum together with its saved label.
    sessionStorage.fiberscopeDraft = JSON.stringify([form().id, [...new FormData(form())]]);
  });

  const restore = () => {
    if (!form()) return;
    document.removeEventListener("fiberscope:update", restore);
    const [id, fields] = JSON.parse(sessionStorage.fiberscopeDraft ?? "[]");
    if (id !== form().id) return;
    for (const field of form().querySelectorAll("[name]")) {
      const values = fields.filter(([name]) => name === field.name).map(([, value]) => value);
      if (field.matches("[type=checkbox], [type=radio]")) field.checked = values.includes(field.value);
      else field.value = values[0];
    }
  };
  document.addEventListener("fiberscope:update", restore);
}
