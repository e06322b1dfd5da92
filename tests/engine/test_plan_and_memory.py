import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from twf.data.memory import balanced_choice, herding_order, reservoir_slots
from twf.engine.plan import plan_epoch, rate_factor
from twf.methods import Feed
from twf.settings import Settings


@given(st.lists(st.integers(0, 6), max_size=60), st.integers(0, 40))
def test_a_balanced_memory_is_full_and_starves_no_class(labels, capacity):
    labels = np.array(labels, int)
    chosen = balanced_choice(labels, np.arange(len(labels))[::-1], capacity)
    assert len(set(chosen)) == len(chosen) == min(capacity, len(labels))
    kept, offered = (np.bincount(part, minlength=7) for part in (labels[chosen], labels))
    assert ((kept == offered) | (kept >= kept.max() - 1)).all()


def test_the_reservoir_keeps_early_and_late_images_alike():
    rng, kept = np.random.default_rng(0), np.zeros(50)
    for _ in range(2000):
        rows = np.zeros(11, int)
        rows[np.concatenate([reservoir_slots(4, 0, 0, 10, rng), reservoir_slots(46, 4, 4, 10, rng)])] = np.arange(50)
        kept[rows[:10]] += 1
    assert np.abs(kept / 2000 - 0.2).max() < 0.04


@given(st.integers(1, 70), st.integers(0, 30), st.integers(0, 30), st.integers(2, 16))
def test_a_plan_uses_every_image_and_replays_only_written_rows(images, held, spare, batch):
    settings = Settings(memory=held + spare, batch_size=batch)
    plan = plan_epoch(images, held, held, Feed("reservoir", draws=2), settings, np.random.default_rng(0))
    assert set(plan.rows[:, 0].ravel()) == set(range(images))
    assert (plan.rows[:, 1].ravel()[images:] == -1).all()
    written = set(range(held))
    for (_, slots, *draws), replays in zip(plan.rows, plan.replays, strict=True):
        assert replays == bool(written)
        assert not replays or set(np.ravel(draws)) <= written
        assert len(set(slots[slots >= 0])) == (slots >= 0).sum()
        written |= set(slots[slots >= 0])
    assert written == set(range(plan.held)) and plan.held == min(held + spare, held + images)


def test_herding_keeps_the_running_mean_near_the_class_mean():
    assert herding_order(torch.tensor([[0.0], [4], [10], [7]]), 3) == [1, 3, 0]


@pytest.mark.parametrize(("schedule", "wanted"), [("decay", [1, 1, 0.5, 0.1]), ("steps", [1, 1, 0.1, 0.01])])
def test_schedules(schedule, wanted):
    assert [rate_factor(step, 100, 4, Settings(schedule=schedule)) for step in (0, 50, 75, 95)] == pytest.approx(wanted)


@pytest.mark.parametrize(
    ("schedule", "wanted"),
    [("epoch-cosine", [1, 0.85355, 0.5, 0.14645]), ("slow-cosine", [1, 0.86863, 0.50904, 0.01571])],
)
def test_schedules_that_step_by_epoch(schedule, wanted):
    factors = [rate_factor(step, 12, 4, Settings(schedule=schedule)) for step in range(12)]
    assert factors == pytest.approx(np.repeat(wanted, 3), abs=1e-5)
    assert rate_factor(2, 3, 1, Settings(schedule=schedule)) == 1
