"""Results in a notebook, and the example in a real kernel."""

from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

import liftgate
from liftgate.core.errors import SettingsError
from tests.helpers import experiment_of, trial

NOTEBOOK = Path(__file__).parents[2] / "examples" / "first_policy.ipynb"


@pytest.mark.slow
def test_the_example_runs_and_its_results_show_themselves(tmp_path):
    notebook = nbformat.read(NOTEBOOK, as_version=4)
    NotebookClient(notebook, resources={"metadata": {"path": tmp_path}}).execute()
    shown = [
        out["data"] for cell in notebook.cells for out in cell.get("outputs", ()) if "data" in out
    ]
    html = "".join(data.get("text/html", "") for data in shown)
    assert "Validation passed" in html
    assert "Who gets what, and why" in html
    assert any("application/vnd.plotly.v1+json" in data for data in shown)
    assert "In use: version 1" in (tmp_path / "report.html").read_text()


def test_every_result_shows_itself_with_names_as_text():
    arm = "<script>a</script>"
    experiment = experiment_of(trial().replace({"a": arm}))
    training, holdout = experiment.split()
    policy = liftgate.fit(training, method="two_model", base="linear", costs={arm: 0.01})
    trained, rule = (liftgate.evaluate(each, holdout) for each in (policy, arm))
    results = liftgate.validate(experiment), trained, rule
    for result in (policy, *results):
        assert "&lt;script&gt;" in result._repr_html_()
        assert "<script" not in result._repr_html_()
    for figure in (*(result.plot() for result in results), trained.plot(arm)):
        assert all(len(trace.x) == len(trace.y) > 0 for trace in figure.data)
        assert "<script" not in str(figure.to_dict())
    with pytest.raises(SettingsError, match="no curve"):
        trained.plot("none")
