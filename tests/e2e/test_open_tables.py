"""What a server keeps open between requests."""

import os
import shutil
from contextlib import closing, contextmanager

from harness import pages, rpc
from harness.api import Api
from oracle.node import free_ports
from sources.snapshots import PEOPLE


@contextmanager
def serving(saiplan):
    """Gives the API, and a function that reads a metric."""
    address = f"127.0.0.1:{free_ports(1)[0]}"
    options = ["--allow", "/", "--metrics-listen", address, "--memory", "64MiB"]
    with saiplan.serve(*options) as server, closing(Api(server.address)) as api:
        yield api, lambda name: pages.metric(address, name)


def test_a_folder_of_links_is_opened_once(saiplan, tmp_path):
    for file in PEOPLE.iterdir():
        (tmp_path / file.name).symlink_to(file)
    with serving(saiplan) as (api, metric):
        first = api.plan(tmp_path, "age = 42").splits
        kept = metric("kept_bytes")
        for _ in range(20):
            assert api.plan(tmp_path, "age = 42").splits == first
        assert 0 < metric("kept_bytes") == kept
        rpc.eventually(lambda: metric("reserved_bytes") <= kept)


def test_a_file_that_is_cut_touches_no_other_table(saiplan, tmp_path):
    cut, whole = (shutil.copytree(PEOPLE, tmp_path / name) for name in ("cut", "whole"))
    terms = cut / "nb-1-big-SAI+aa+people_email+TermsData.db"
    assert terms.stat().st_size >= 32 << 10, "a smaller file would not be mapped"
    where = "email > 'm'"
    with serving(saiplan) as (api, _):
        api.plan(cut, where)
        api.plan(whole, where)
        before = api.plan(whole, where)
        os.truncate(terms, 100)
        assert terms.name in api.plan(cut, where).totals.fallbacks[0].reason
        after = api.plan(whole, where)
        assert after.splits == before.splits
        assert after.totals.cache_hits == before.totals.cache_hits
        assert after.totals.cache_misses == 0
