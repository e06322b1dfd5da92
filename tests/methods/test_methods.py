import numpy as np
import pytest
import torch
from helpers import NEED_TWO_CLASSES, VIT, differences, labelled, labels_of, learner, taught, tensors

import twf
from twf.errors import SettingsError
from twf.methods import METHODS, Method, Step, masked_ce


def labels_of_the_head(student, names):
    logits = student.model.net(torch.from_numpy(labelled(names, 1, seed=1)[0]))
    return logits.argmax(1).tolist()


UNEQUAL = [labelled("cdefg", 7), labelled("a", 9), labelled({"c": 3, "h": 5, "i": 1}, seed=2)]


@pytest.mark.parametrize("method", METHODS)
def test_stopping_between_unequal_updates_changes_nothing(method, tmp_path):
    unbroken, restarted = learner(method), learner(method)
    for data in UNEQUAL:
        if method in NEED_TWO_CLASSES and len(set(data[1])) == 1:
            data = labelled({"a": 9, "d": 2}, seed=3)
        unbroken.learn(data)
        torch.manual_seed(len(data[1]))
        restarted.learn(data)
        restarted.save(tmp_path)
        restarted = twf.load(tmp_path, device="cpu", epochs=2)  # as `unbroken` has it, so small updates train
    assert restarted.classes == list("cdefgahi")
    assert differences(unbroken, restarted) == []


@pytest.mark.parametrize("method", sorted(METHODS.keys() - {"finetune", "oewc", "lwf", *NEED_TWO_CLASSES}))
def test_old_classes_are_kept(method):
    student = taught("ab", "cd", method=method, count=24, epochs=8, lr=0.03, head_lr=0.1, holdout=0)
    assert student.evaluate(labelled("abcd", 5, seed=1)).accuracy >= 0.75


def test_finetuning_forgets():
    student = taught("ab", "cd", method="finetune", count=24, epochs=8, lr=0.03, head_lr=0.1)
    assert student.evaluate(labelled("ab", 5, seed=1)).accuracy < 0.2 < 0.8 < student.evaluate(labelled("cd")).accuracy


@pytest.fixture(scope="module")
def published():
    return tensors(taught("ab", "cd", method="twf"))


ABLATIONS = [{weight: 0} for weight in ("alpha", "beta", "lambda_fp", "lambda_div", "lambda_rep")]
ABLATIONS += [{"gates": kind} for kind in ("channel", "spatial", "open")]
ABLATIONS += [{"task_conditioning": False}, {"diversity": "unit"}, {"gate_tasks": 1}, {"sibling_statistics": "batch"}]


@pytest.mark.parametrize("switch", ABLATIONS, ids=str)
def test_each_part_of_twf_changes_the_student(published, switch):
    changed = differences(published, taught("ab", "cd", method="twf", **switch))
    assert any(name.startswith("student/student") for name in changed)
    assert not any(name.startswith("frozen") for name in changed)


def test_the_siblings_stand_in_is_not_saved(published):
    assert tensors(taught("ab", "cd", method="twf", sibling_statistics="batch")).keys() == published.keys()


def test_distillation_holds_the_student_near_its_sibling():
    def distance(weight):
        net = taught("ab", method="twf", gates="open", lambda_fp=weight, lr=1e-3, epochs=4, **VIT).model.net
        _, student, sibling = net.tapped(torch.from_numpy(labelled("ab", 4)[0]))
        return (student[-1] - sibling[-1]).norm()

    assert distance(100) < distance(0) / 2


def test_memory_rows_know_their_task_their_logits_and_their_own_gate():
    student = taught("abcdef", method="twf", count=4, memory=500, epochs=1, precision="float32")
    memory, method = student.model.knowledge.memory, student.recipe().restored_method(student.model)
    first_gates = memory["gate2"].clone()
    sibling = student.model.net.sibling_taps(memory["pixels"])[2]
    wanted = torch.cat([part.flatten(1) for part in method.factors(2, sibling, memory["task"])], 1)
    torch.testing.assert_close(first_gates.float(), wanted, atol=0.02, rtol=0.01)
    for names in ("ghij", "k"):
        student.learn(labelled(names, 4))
    memory = student.model.knowledge.memory
    assert memory["task"].tolist() == [int(label >= 6) + int(label >= 10) for label in memory["label"]]
    assert memory["existed"].sum(1).tolist() == [(6, 10, 11)[task] for task in memory["task"]]
    assert torch.equal(memory["gate2"][:24], first_gates)


@pytest.mark.parametrize("method", ["twf", "derpp", "twf-plus"])
def test_stored_logits_are_the_trained_networks_unless_asked_for_as_published(method):
    def error(**options):
        model = taught("ab", method=method, precision="float32", alpha=0.3, **options).model
        memory = model.knowledge.memory
        assert memory["existed"].all()
        return (model.net(memory["pixels"]) - memory["logits"]).abs().max()

    assert error() < 1e-3
    assert error(late_logits="false") < 1e-3 if method == "twf-plus" else error(late_logits="false") > 0.05


def test_gate_matrices_do_not_pile_up():
    state = taught(*"abcde", method="twf", count=4, gate_tasks=2).model.knowledge.method_state
    assert len(state["gates.0.Q.weight"]) == 2


@pytest.mark.parametrize("method", ["twf", "twf-plus", "derpp", "co2l"])
@pytest.mark.parametrize("memory", [0, 5])
def test_memory_smaller_than_the_classes(method, memory):
    student = taught("abcdef", "ghijkl", method=method, count=2, memory=memory)
    assert len(student.classes) == 12 and len(student.model.knowledge.memory) == memory


@pytest.mark.parametrize("method", ["twf", "twf-plus"])
def test_the_memory_may_be_lowered_and_raised(method):
    student = taught("ab", method=method, count=20)
    for names, memory in (("c", 10), ("d", 25)):
        student.configure(memory=memory)
        student.learn(labelled(names, 20))
        assert len(student.model.knowledge.memory) == memory


@pytest.mark.parametrize("method", ["finetune", "er", "joint", "icarl"])
def test_the_gaussian_readout_goes_on_any_method(method):
    student = taught("ab", "cd", method=method, readout="gaussian", lr=0.03, head_lr=0.1, epochs=6)
    assert student.evaluate(labelled("abcd", 5, seed=1)).accuracy >= 0.9
    assert labels_of_the_head(student, "cd") == [2, 3]  # random features would do for the readout alone


def test_the_default_trains_only_the_stages_after_its_trunk():
    student = taught("ab", lr=1e-3, **VIT)
    before = tensors(student)
    student.learn(labelled("cd"))
    net, changed = student.model.net, differences(before, student)
    assert (len(net.trunk), len(net.student.stages)) == (4, 2) and not any(
        name.startswith("frozen/") for name in changed
    )
    assert {name for name in before if name.startswith("student/")} <= set(changed)
    assert labels_of(student, "abcd") == list("abcd") and labels_of_the_head(student, "cd") == [2, 3]


def test_the_default_starts_from_a_fitted_head():
    student = taught("abcd", lr=1e-9, head_lr=1e-9, epochs=1, **VIT)
    assert labels_of_the_head(student, "abcd") == [0, 1, 2, 3]


def test_joint_keeps_every_image_once():
    student = taught("ab", "bc", method="joint", count=5, memory=2)
    assert np.bincount(student.model.knowledge.memory["label"]).tolist() == [5, 5, 5]


class Mine(Method):
    def loss(self, net, new, old):
        return Step({"new": masked_ce(net(new.x), new.y, net.live)})


def test_own_method_runs_and_must_be_given_again(tmp_path):
    taught("ab", method=Mine, epochs=8).save(tmp_path)
    assert labels_of(twf.load(tmp_path), "ba") == ["b", "a"]
    with pytest.raises(SettingsError, match="if you trust it"):
        twf.load(tmp_path).learn(labelled("c"))
    student = twf.load(tmp_path, method=Mine, device="cpu")
    student.learn(labelled("c"))
    assert differences(student, taught("ab", "c", method="finetune", epochs=8)) == []
