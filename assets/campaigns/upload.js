// A file that is too large is refused before it is sent, as its message would close the connection.
document.addEventListener("input", (event) => {
  const [input] = event.composedPath();
  if (input.type !== "file") return;
  input.setCustomValidity(input.files[0]?.size > 20 * 2 ** 20 ? "An upload may have 20 MB" : "");
  if (!input.reportValidity()) input.value = "";
});
