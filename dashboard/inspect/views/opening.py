"""Opening what the user brings: a dropped or chosen file, or a pasted list of targets."""

from base64 import b64decode

from fiberscope.dashboard.inspect.state import State
from fiberscope.dashboard.inspect.view import View
from fiberscope.errors import InputError
from fiberscope.scanning.opening import MAX_FILE_BYTES, MAX_LIST_BYTES, add_file, add_list


class Opening(View):
    name = "opener"
    area = "map"
    frame = f"""
    <div id="opening" class="menu" popover role="dialog" aria-label="Open">
      <h3>Spectra, or a table of targets</h3>
      <input type="file" aria-label="File" data-limit="{MAX_FILE_BYTES}">
      <small>Or drop it on the page. Spectra up to {MAX_FILE_BYTES >> 20} MB, a list up to
        {MAX_LIST_BYTES >> 20} MB.</small>
      <form class="fields" data-submit="paste" autocomplete="off">
        <textarea name="text" rows="5" required aria-label="List of targets"
          placeholder="Paste TARGETIDs, positions or a table"
          data-limit="{MAX_LIST_BYTES}"></textarea>
        <label>Name<input name="name" placeholder="optional" maxlength="50"></label>
        <button class="primary">Open the list</button>
      </form>
    </div>
    """

    def on_paste(self, state: State, text: str, name: str) -> State:
        return self._show(state, list=add_list(self.navigator.workspace, name, text))

    def on_file(self, state: State, name: str, content: str) -> State:
        """`content` is in base64. A table can be a spectrum or a list, so both are tried."""
        workspace, data = self.navigator.workspace, b64decode(content)
        try:
            batch = add_file(workspace, name, data)
        except InputError as not_spectra:
            try:
                listed = add_list(workspace, "", data, name)
            except InputError as not_a_list:
                reasons = dict.fromkeys(map(str, [not_spectra, not_a_list]))
                raise InputError(". As a list of targets: ".join(reasons)) from not_a_list
            return self._show(state, list=listed)
        return self._show(state, **batch)

    def _show(self, state: State, **source: str) -> State:
        return self.navigator.follow(self.navigator.visit(state, **source))
