import os
from pathlib import Path

import pytest

from common.errors import IngestError, Refused
from storage.prepare import execution
from storage.prepare.devices import identify
from storage.prepare.steps import Plan, step
from tests.storage.prepare.examples import layout, make_images


@pytest.fixture
def ran(monkeypatch):
    """The commands that would have run as root."""
    seen = []
    monkeypatch.setattr(execution, "run_as_root", lambda words, stdin: seen.append(words))
    monkeypatch.setattr(execution, "settle", lambda: None)
    return seen


def plan_of(*steps, disks=(), **facts):
    return Plan(action="apply", layout=layout(), disks=list(disks), steps=list(steps), **facts)


def build(monkeypatch, *rounds):
    """Each round is given the next plan, and the last one from then on."""
    plans = iter(rounds)
    monkeypatch.setattr(execution, "plan_apply", lambda *_, wipe: next(plans, rounds[-1]))
    execution.build(layout(), [], lambda plan: None, wipe=False, say=lambda text: None)


def test_a_disk_that_changed_after_planning_is_not_written(tmp_path, ran):
    (image,) = make_images(tmp_path, 1)
    plan = plan_of(step("Erase", ["wipefs"], writes_disks=True), disks=identify([image]))
    os.truncate(image, 2**20)
    with pytest.raises(IngestError, match="is no longer"):
        execution.run_step(plan.steps[0], plan)
    Path(image).unlink()
    with pytest.raises(IngestError, match="has gone"):
        execution.run_step(plan.steps[0], plan)
    assert ran == []


def test_a_refusal_after_a_change_does_not_claim_that_nothing_changed(monkeypatch, ran):
    with pytest.raises(IngestError, match="no") as error:
        build(monkeypatch, plan_of(step("Start", ["start"])), plan_of(refusals=["no"]))
    assert not isinstance(error.value, Refused) and ran == [["start"]]


def test_a_step_without_effect_is_an_error_unless_it_is_to_run_once(monkeypatch, ran):
    rebuild = step("Rebuild", ["rebuild"])
    build(monkeypatch, plan_of(rebuild.model_copy(update={"once": True})))
    assert ran == [["rebuild"]]
    with pytest.raises(IngestError, match="no lasting effect: Rebuild"):
        build(monkeypatch, plan_of(rebuild))
