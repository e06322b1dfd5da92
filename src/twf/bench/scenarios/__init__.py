"""Published protocols by name."""

from twf.bench.scenarios import twf_paper, vit_papers
from twf.bench.scenarios.scenario import Scenario
from twf.errors import SettingsError

SCENARIOS = {each.name: each for each in (*twf_paper.SCENARIOS, *vit_papers.SCENARIOS)}


def find_scenario(name: str) -> Scenario:
    if name.lower() not in SCENARIOS:
        raise SettingsError(f"unknown scenario '{name}'; choose from {', '.join(SCENARIOS)}")
    return SCENARIOS[name.lower()]
