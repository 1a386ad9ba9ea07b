"""The example notebook in real JupyterLab, with no network."""

import os
import shutil
from pathlib import Path

from playwright.sync_api import expect
from timeline_page import TimelinePage

OPTIONS = [
    "--no-browser",
    "--allow-root",
    "--ip=127.0.0.1",
    "--port={port}",
    "--IdentityProvider.token=test",
    "--LabApp.expose_app_in_browser=True",
    "--LabApp.extension_manager=readonly",
    "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
]


def test_the_studio_and_python_share_their_state(page, run_server, tmp_path):
    shutil.copy(Path(__file__).parents[2] / "apps" / "studio.ipynb", tmp_path)
    settings = tmp_path / "JUPYTER_CONFIG_DIR/lab/user-settings/@jupyterlab/apputils-extension"
    settings.mkdir(parents=True)
    (settings / "notification.jupyterlab-settings").write_text('{"fetchNews": "false"}')
    folders = ("JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR", "IPYTHONDIR")
    environment = os.environ | {name: str(tmp_path / name) for name in folders}

    def run_cells(*indices):
        for index in indices:
            page.evaluate("index => { jupyterapp.shell.currentWidget.content.activeCellIndex = index }", index)
            page.evaluate("jupyterapp.commands.execute('notebook:run-cell').then(() => {})")

    with run_server("-m", "jupyterlab", *OPTIONS, cwd=tmp_path, env=environment) as address:
        page.set_viewport_size({"width": 1500, "height": 1800})  # JupyterLab draws only the cells in view
        page.goto(f"{address}/lab/tree/studio.ipynb?token=test")
        expect(page.get_by_text("| Idle")).to_be_visible()
        run_cells(1, 2)
        page.get_by_role("button", name="Choose a model").click()
        page.get_by_role("checkbox", name="APGAR").uncheck()
        page.get_by_role("button", name="Train this model").click()
        expect(page.get_by_text("Run 1 converged")).to_be_visible()
        run_cells(4, 6)
        expect(page.get_by_text("(('WT',), ['Run 1'])")).to_be_attached()
        expect(page.get_by_role("heading", name="Simulate doses")).to_be_visible()
        assert TimelinePage(page).curve()[1].max() > 0
        page.goto("about:blank")
