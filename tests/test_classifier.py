import enum
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from helpers import TINY, differences, labelled, write_classes
from PIL import Image
from sklearn.base import clone, is_classifier
from sklearn.compose import make_column_transformer
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline

import twf

X, Y = labelled("bca", 6)
LATER = labelled("bca", 1, seed=1)[0]
Fruit = enum.Enum("Fruit", "FIG KIWI LIME")


def classifier(method="frozen", **options):
    return twf.Classifier(method, **TINY | options)


@pytest.mark.parametrize(
    "labels",
    [
        ["b", "c", "a"],
        np.array([10, 9, -1]),
        [0.5, 2.0, 1.5],
        ["A", "a", ""],
        [1, "1", 2],
        [(1, 2), (0, 3), (0, 1)],
        list(Fruit),
    ],
)
def test_labels_come_back_as_given(labels):
    fitted = classifier().fit(X, [label for label in labels for _ in range(6)])
    assert list(fitted.predict(LATER)) == list(labels)
    chances = fitted.predict_proba(LATER)
    assert list(fitted.classes_[chances.argmax(1)]) == list(labels) and np.abs(chances.sum(1) - 1).max() < 1e-12
    if isinstance(labels, np.ndarray):
        assert fitted.classes_.tolist() == [-1, 9, 10] and fitted.classes_.dtype == labels.dtype


def test_partial_fit_adds_classes_and_fit_starts_anew():
    fitted = classifier().partial_fit(X[:6], Y[:6], classes=["z", "b"])
    assert fitted.predict_proba(LATER[:1]).tolist() == [[1, 0]]
    fitted.set_params(memory=20).partial_fit(X[6:], Y[6:])
    assert fitted.classes_.tolist() == list("abcz") and fitted.predict(LATER).tolist() == list("bca")
    assert (fitted.learner_.updates, fitted.learner_.model.settings.memory) == (2, 20)
    assert fitted.fit(X[6:], Y[6:]).classes_.tolist() == ["a", "c"] and fitted.learner_.updates == 1


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda fitted: fitted.partial_fit(X[:2], ["x", "y"], classes=["x"]), "lacks these labels: y"),
        (lambda fitted: fitted.partial_fit(["gone.png"], ["x"]), "gone.png"),
        (lambda fitted: fitted.partial_fit(X[:2], pd.Series(["x", None])), "row 1 has no label"),
        (lambda fitted: fitted.partial_fit(X[:2], np.eye(2)), "one label"),
        (lambda fitted: fitted.partial_fit(X[:2], ["x"]), "2 images but 1 labels"),
        (lambda fitted: fitted.set_params(method="er").partial_fit(X, Y), "`method` has changed"),
        (lambda fitted: fitted.set_params(memry=5).fit(X, Y), "did you mean 'memory'"),
        (lambda fitted: fitted.predict("photos"), "one for each row"),
    ],
)
def test_a_mistake_is_named_and_changes_nothing(call, message):
    fitted = classifier().fit(X, Y)
    with pytest.raises(ValueError, match=message):
        call(fitted)
    assert fitted.classes_.tolist() == list("abc") and fitted.learner_.updates == 1


def test_clone_keeps_settings_and_drops_the_fit():
    fitted = classifier(shrinkage=0.5).fit(X, Y)
    copy = clone(fitted)
    assert is_classifier(copy) and copy.get_params() == fitted.get_params() and "shrinkage=0.5" in repr(copy)
    with pytest.raises(NotFittedError):
        copy.predict(X)


def test_a_pickle_goes_on_as_the_original_does(tmp_path):
    fitted = classifier("twf-plus").fit(X[:12], Y[:12])
    fitted.learner_.save(tmp_path)
    copy = pickle.loads(pickle.dumps(fitted))
    assert np.array_equal(copy.predict_proba(X), fitted.predict_proba(X))
    assert not differences(*(each.partial_fit(X[12:], Y[12:]).learner_ for each in (fitted, copy)))
    copy.learner_.save(tmp_path)
    assert twf.load(tmp_path).classes == list("bca")


@pytest.mark.parametrize(
    "form",
    [
        lambda paths: paths,
        lambda paths: X,
        lambda paths: list(map(Image.fromarray, X)),
        lambda paths: pd.DataFrame({"size": 1, "file": paths}, index=range(18, 0, -1)),
        lambda paths: pl.DataFrame({"size": 1, "file": paths}),
    ],
)
def test_cross_validation(form, tmp_path):
    paths = sorted(map(str, write_classes(tmp_path, "bca", 6).glob("*/*")), key=lambda path: path[-7:])
    assert cross_val_score(classifier(), form(paths), Y, cv=2, error_score="raise").tolist() == [1, 1]


def test_in_a_pipeline_it_classifies_or_gives_features(tmp_path):
    data = pd.DataFrame({"file": sorted(map(str, write_classes(tmp_path, "abc", 6).glob("*/*"))), "size": 1})
    column = make_column_transformer(("passthrough", ["file"]))
    for steps in ([column, classifier()], [classifier(), LogisticRegression(alpha=1e-8)]):
        assert make_pipeline(*steps).fit(data, sorted(Y)).score(data, sorted(Y)) == 1


@pytest.mark.parametrize("jobs", [1, pytest.param(2, marks=pytest.mark.slow)])
def test_grid_search_reaches_the_settings(jobs):
    def shrinkage(pipeline, images, labels):
        return pipeline[0].learner_.model.knowledge.readout.config.shrinkage

    grid, scoring = {"classifier__shrinkage": [0.1, 1.0]}, {"loss": "neg_log_loss", "setting": shrinkage}
    search = GridSearchCV(make_pipeline(classifier()), grid, cv=2, scoring=scoring, refit="loss", n_jobs=jobs)
    results = search.fit(X, Y).cv_results_
    assert results["mean_test_setting"].tolist() == [0.1, 1] and min(results["mean_test_loss"]) > -0.1
    assert search.predict(LATER).tolist() == list("bca")
