"""A real JupyterLab on loopback, and a notebook in it worked as a user does."""

import json
import os
import re
import subprocess
import sys
from contextlib import contextmanager

import httpx
import nbformat

from tests.serving import PATIENCE, free_port, wait_until

LAB_TOKEN = "a-token-for-jupyter"
BASE = "/user/ana/"  # as under JupyterHub
_PANEL = "jupyterapp.shell.currentWidget"
_NUMBERED = re.compile(r"\d")


@contextmanager
def jupyterlab(folder):
    """Yields its address. It reads none of the developer's settings, and asks no other host."""
    port, home = free_port(), folder / ".jupyter"
    options = {
        "ServerApp.ip": "127.0.0.1",
        "ServerApp.port": port,
        "ServerApp.base_url": BASE,
        "ServerApp.root_dir": folder,
        "ServerApp.allow_root": True,
        "ServerApp.jpserver_extensions": "jupyter_server_proxy=True",
        "IdentityProvider.token": LAB_TOKEN,
        "LabApp.news_url": "",
        "LabApp.check_for_updates_class": "jupyterlab.NeverCheckForUpdate",
        "LabApp.extension_manager": "readonly",
        "LabApp.expose_app_in_browser": True,
    }
    command = [sys.executable, "-m", "jupyterlab", "--no-browser"]
    command += [f"--{name}={value}" for name, value in options.items()]
    places = "JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR", "IPYTHONDIR"
    server = subprocess.Popen(command, env=os.environ | {name: str(home / name) for name in places})
    address = f"http://127.0.0.1:{port}{BASE}"

    def answers():
        assert server.poll() is None
        try:
            return httpx.get(f"{address}api").is_success
        except httpx.TransportError:
            return False

    try:
        wait_until(answers, "JupyterLab")
        yield address
    finally:
        server.terminate()
        server.wait(PATIENCE)


class Notebook:
    def __init__(self, page, address, path):
        self.page, self.path = page, path
        kernel = {"name": "python3", "display_name": "Python 3"}
        cells = [nbformat.v4.new_code_cell()]
        nbformat.write(nbformat.v4.new_notebook(cells=cells, metadata={"kernelspec": kernel}), path)
        page.set_default_timeout(1000 * PATIENCE)
        page.goto(f"{address}doc/tree/{path.name}?token={LAB_TOKEN}")
        page.wait_for_function(f"window.jupyterapp && {_PANEL}?.sessionContext?.session?.kernel")

    def run(self, code):
        """Run `code` in the last cell, and return the locator of its output."""
        cell = self.page.locator(".jp-CodeCell").nth(self.page.locator(".jp-CodeCell").count() - 1)
        cell.locator(".cm-content").click()
        self.page.keyboard.insert_text(code)
        self.page.keyboard.press("Shift+Enter")
        cell.locator(".jp-InputPrompt", has_text=_NUMBERED).wait_for()
        output = cell.locator(".jp-OutputArea")
        assert "Traceback" not in output.inner_text(), output.inner_text()
        return output

    def value(self, expression):
        return json.loads(self.run(f"import json; print(json.dumps({expression}))").inner_text())

    def saved(self):
        """The text of the notebook's file."""
        self.page.evaluate(f"{_PANEL}.context.save()")
        return self.path.read_text()

    def shut_down(self):
        self.page.evaluate(f"{_PANEL}.sessionContext.shutdown()")
