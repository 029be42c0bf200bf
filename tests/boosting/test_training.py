import os
import pickle
import pydoc
import signal
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest

import boosting
from boosting.metrics import get_metric
from tests.boosting.tables import few_valued, labels_for, mixed, same_trees


@pytest.mark.parametrize(
    "params",
    [
        {"eval_metric": ["mae", "rmse"]},
        {"objective": "binary:logistic", "eval_metric": "auc"},
        {"objective": "multi:softprob", "eval_metric": "mlogloss"},
        {"booster": "dart", "rate_drop": 0.1, "one_drop": True, "eval_metric": "rmse"},
        {
            "booster": "dart",
            "rate_drop": 0.2,
            "sample_type": "weighted",
            "objective": "multi:softprob",
            "eval_metric": "mlogloss",
        },
        {"tree_method": "approx", "objective": "reg:absoluteerror", "eval_metric": "mae"},
    ],
    ids=str,
)
def test_early_stopping_keeps_the_best_round(params):
    frame, signal = mixed(0, 900)
    y = labels_for(params.get("objective", ""), signal)
    train, valid, params = (frame[:600], y[:600]), (frame[600:], y[600:]), params | {"eta": 0.7}
    model = boosting.train(params, *train, eval_set=[train, valid], early_stopping_rounds=5)
    name, curve = list(model.evals_result["validation_1"].items())[-1]
    metric = get_metric(name)
    assert model.best_iteration == (np.argmax if metric.maximize else np.argmin)(curve)
    assert len(curve) == model.best_iteration + 6 < 100
    assert metric(valid[1], model.predict(valid[0])) == pytest.approx(curve[model.best_iteration])
    assert model.best_score == curve[model.best_iteration]
    assert same_trees(model, boosting.train(params, *train, num_round=model.best_iteration + 1))
    assert np.array_equal(pickle.loads(pickle.dumps(model)).predict(frame), model.predict(frame))


def test_a_callback_sees_each_round_on_the_calling_thread_and_can_stop():
    X, y = few_valued(1)
    seen = []

    def callback(progress):
        seen.append((progress.iteration, progress.scores["held-rmse"], threading.current_thread()))
        return progress.iteration == 3

    model = boosting.train({}, X, y, eval_set={"held": (X, y, abs(y))}, callbacks=[callback])
    curve = model.evals_result["held"]["rmse"]
    assert seen == [(n, curve[n], threading.current_thread()) for n in range(4)]
    assert curve[-1] == pytest.approx(
        np.sqrt(np.average((model.predict(X) - y) ** 2, weights=abs(y)))
    )


@pytest.mark.parametrize("objective", ["reg:squarederror", "multi:softprob"])
def test_continued_training_equals_one_long_run(objective):
    frame, signal = mixed(2)
    y, params = (
        labels_for(objective, signal),
        {"objective": objective, "subsample": 0.8, "colsample_bynode": 0.7},
    )
    first = boosting.train(params, frame, y, num_round=3)
    second = boosting.train(params, frame, y, num_round=4, init_model=first)
    assert (first.num_round, second.num_round) == (3, 7)
    assert same_trees(second, boosting.train(params, frame, y, num_round=7))


def test_continued_training_learns_new_levels():
    frame, y = mixed(3, levels=(5,))
    first = boosting.train({}, frame, y, num_round=10)
    later = frame.assign(of_5=frame["of_5"].mask(frame.index < 100, "added"))
    second = boosting.train({}, later, y + 50 * (frame.index < 100), num_round=20, init_model=first)
    assert np.array_equal(second.predict(frame, iteration_range=(0, 10)), first.predict(frame))
    assert np.mean(second.predict(later)[:100] - y[:100]) == pytest.approx(50, abs=1)


@pytest.mark.parametrize("method", ["hist", "approx", "exact"])
def test_classes_in_batches_give_the_same_trees(method, monkeypatch):
    X, signal = few_valued(6)
    y = signal.argsort().argsort() % 19
    params = {"objective": "multi:softprob", "subsample": 0.8, "colsample_bytree": 0.7}
    batched = boosting.train(params, X, y, num_round=3, tree_method=method)
    monkeypatch.setattr("boosting.boosters.base._BATCH_CLASSES", 100)
    assert same_trees(batched, boosting.train(params, X, y, num_round=3, tree_method=method))


def test_fits_on_several_threads_at_once_do_not_disturb_each_other():
    X, y = few_valued(4, 20_000)
    models = []
    threads = [
        threading.Thread(target=lambda: models.append(boosting.train({}, X, y, num_round=9)))
        for _ in range(3)
    ]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert same_trees(models[0], models[1])
    assert same_trees(models[0], models[2])


@pytest.mark.skipif(sys.platform == "win32", reason="sends a POSIX signal")
def test_ctrl_c_ends_an_endless_fit_and_all_its_threads(request):
    # A shell starts a background job with Ctrl-C ignored, and the fit would then never end.
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, handler))
    X, y = few_valued(5, 50_000)
    before = threading.active_count()

    def interrupt(progress):
        if progress.iteration == 2:
            os.kill(os.getpid(), signal.SIGINT)

    with pytest.raises(KeyboardInterrupt):
        boosting.train({"num_round": 10**9}, X, y, callbacks=[interrupt])
    assert threading.active_count() == before


def test_kernels_work_where_no_cache_can_be_written():
    # Root can write anywhere, so the refusal is staged where Numba tests a folder.
    script = """
import tempfile, numpy as np
def refuse(*arguments, **keywords): raise PermissionError
tempfile.TemporaryFile = refuse
from boosting.data.binning import find_cuts
print(len(find_cuts(np.arange(5.0)[:, None], np.array([-1]), 256, 1).values))
"""
    root = Path(boosting.__file__).parents[1]
    done = subprocess.run([sys.executable, "-c", script], cwd=root, capture_output=True, text=True)
    assert done.stdout.strip() == "4"
    assert done.stderr.count("is compiling") == 1


def test_documented_modules_need_no_import_of_their_own():
    script = "import boosting; boosting.storage.save, boosting.shapes.Shape, boosting.metrics.Truth"
    subprocess.run(
        [sys.executable, "-c", script], cwd=Path(boosting.__file__).parents[1], check=True
    )


@pytest.mark.parametrize("name", ["train", "cv", "GBTClassifier", "DecisionTreeRegressor", "Model"])
def test_help_does_not_spell_out_numpys_types(name):
    assert "_SupportsArray" not in pydoc.render_doc(getattr(boosting, name))
