"""A quick slice of `make differential`."""

import pytest

from differential.run import check, scenarios, serving

FILTERS = 120


# A seed's last digit picks its release and format.
@pytest.mark.parametrize("seeds", [(0, 4, 10), (2, 5, 12), (1, 11), (3, 13, 23)], ids=str)
def test_random_tables_and_filters(api, tmp_path, seeds):
    tallies = [check(api, scenario, FILTERS) for scenario in scenarios(seeds, tmp_path)]
    assert sum(tally["plans that leave a partition out"] for tally in tallies) > 0
    assert any(name.startswith("copies with ") for tally in tallies for name in tally)


def test_random_tables_in_a_bucket(binary, tmp_path):
    with serving(binary, tmp_path, from_bucket=True) as api:
        tallies = [check(api, scenario, 40) for scenario in scenarios((15, 22), tmp_path)]
    assert sum(tally["plans that leave a partition out"] for tally in tallies) > 0


def test_indexes_that_an_old_release_left(api, tmp_path):
    """7708 has one that a later release cannot start on, and 358 is upgraded after having one."""
    assert [check(api, scenario, FILTERS) for scenario in scenarios((7708, 358), tmp_path)]


def test_a_drifted_index_that_is_still_believed(api, tmp_path):
    (scenario,) = scenarios([7716], tmp_path)
    check(api, scenario, 300)
    scenario.strays = []
    with pytest.raises(AssertionError, match="too wide by 1 "):
        check(api, scenario, 300)
