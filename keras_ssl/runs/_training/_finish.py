"""Writes what a finished run holds: the encoder, its scores, a classifier, and the report."""

from keras_ssl import report
from keras_ssl._backend import graphs
from keras_ssl._base import run_folder, stages, writing
from keras_ssl._base.settings import Table
from keras_ssl.data.internal import Provenance
from keras_ssl.runs._inputs import Results
from keras_ssl.runs._training._run import Run


def finish(run: Run) -> Results:
    folder, setup, monitor = run.folder, run.setup, run.monitor
    seconds = {activity: round(value, 3) for activity, value in run.state.spent.items()}
    writing.write_json(folder / run_folder.TIMING, {"seconds": seconds})
    models, weights = {run_folder.ENCODER: setup.model}, run.model.encoder.get_weights()
    if monitor is not None:
        writing.write_json(folder / run_folder.MONITOR, monitor.summary())
        if (best := monitor.earlier_best()) is not None and monitor.keeps_best:
            weights = best
        elif best is not None:
            setup.encoder.set_weights(best)
            picked = setup.model.provenance() | Provenance.of(monitor.voters)
            copy = graphs.copy(setup.model.network)
            models[run_folder.BEST] = setup.model.replace(network=copy, provenance=lambda: picked)
    setup.encoder.set_weights(weights)
    (folder / run_folder.BEST).unlink(missing_ok=True)
    for name, model in reversed(models.items()):
        model.save(folder / name)

    evaluation: Table = {"results": []}
    if setup.recipe.evaluate:
        setup.report(stages.Progress("evaluating"))
        (folder / run_folder.FITTED).unlink(missing_ok=True)
        evaluation, diagnostics = run.examiner.examine(folder, models)
        writing.write_json(folder / run_folder.DIAGNOSTICS, diagnostics, indent=None)
    if setup.recipe.evaluate or not (folder / run_folder.EVALUATION).exists():
        writing.write_json(folder / run_folder.EVALUATION, evaluation)
    report.write([folder], folder / run_folder.REPORT)
    return evaluation["results"]
