"""The scenarios as pytest cases. In this folder: python scripted_model.py pytest"""

import pytest

from turnlane.testing import find_scenarios


@pytest.mark.parametrize("scenario", find_scenarios("scenarios"), ids=str)
def test_scenario(scenario):
    scenario.check("support")
