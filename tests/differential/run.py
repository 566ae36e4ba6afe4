"""Makes the tables of many seeds on as few nodes as it can, and checks filters on them."""

import os
import pickle
import random
import shutil
import tempfile
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any
from unittest.mock import patch

from differential.releases import scenario_of
from differential.scenario import Scenario
from differential.spoils import check_spoiled_copies
from harness.api import Api
from harness.command import Saiplan
from harness.judge import Judge
from oracle.jvm import JavaError
from oracle.node import Node
from sources.link import Link
from sources.slow_bucket import slow_bucket
from sources.stores import BUCKET

_SETTINGS = {"flush_compression": "table", "enable_drop_compact_storage": True}


def _advance(
    group: list[Scenario], step: Callable[[Scenario], None], errors: list[Exception]
) -> None:
    """A table that Cassandra fails on leaves the group, so that the others are still made."""
    for scenario in list(group):
        try:
            step(scenario)
        except JavaError as error:
            error.add_note(f"while making the table of seed {scenario.seed}")
            errors.append(error)
            group.remove(scenario)


def scenarios(seeds: Iterable[int], folder: Path) -> Iterator[Scenario]:
    every = [scenario_of(seed, folder) for seed in seeds]
    errors: list[Exception] = []
    for path in dict.fromkeys(scenario.path for scenario in every):
        group = [s for s in every if s.path == path]
        begun = list(group)
        with (
            tempfile.TemporaryDirectory() as home,
            Node(Path(home), *path[0], settings=_SETTINGS) as node,
        ):
            _advance(group, lambda s: s.begin(node), errors)
            for release, format in path[1:]:
                # Also for a table that has left the group, as its files are still there.
                _advance(list(begun), lambda s: s.prepare_upgrade(node), errors)
                node.restart(release, format, uuid_names=True)
                _advance(group, lambda s: s.go_on(node), errors)
            if path[1:]:
                # Until it restarts, Cassandra may list a rebuilt file twice, and fail to snapshot.
                node.restart(uuid_names=True)
            _advance(group, lambda s: s.finish(node), errors)
        yield from group
    if errors:
        raise ExceptionGroup("some tables could not be made", errors)


def kept_scenarios(seeds: Iterable[int], folder: Path, reuse: bool) -> Iterator[Scenario]:
    """Saves each in `folder`. With `reuse`, one that is already there is not made again."""
    missing = []
    for seed in seeds:
        saved = folder / f"t{seed}" / "scenario.pickle"
        if reuse and saved.exists():
            yield pickle.loads(saved.read_bytes())
        else:
            shutil.rmtree(saved.parent, ignore_errors=True)
            missing.append(seed)
    for scenario in scenarios(missing, folder):
        (folder / f"t{scenario.seed}" / "scenario.pickle").write_bytes(pickle.dumps(scenario))
        yield scenario


class _BucketApi(Api):
    """Names the files under `folder` by their place in a bucket."""

    def __init__(self, address: str, folder: Path) -> None:
        super().__init__(address)
        self._folder = str(folder)

    def raw_stream(self, method: str, **fields: Any) -> Iterable[bytes]:
        def moved(text: str) -> str:
            return text.replace(self._folder, f"s3://{BUCKET}")

        fields["sources"] = list(map(moved, fields["sources"]))
        fields["token_map"] = moved(fields.get("token_map", ""))
        return super().raw_stream(method, **fields)


@contextmanager
def serving(binary: Path, folder: Path, from_bucket: bool = False) -> Iterator[Api]:
    """A server with an empty cache."""
    folder.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        allowed: object = folder
        if from_bucket:
            s3 = stack.enter_context(slow_bucket(folder, Link()))
            stack.enter_context(patch.dict(os.environ, s3.environment))
            allowed = f"s3://{BUCKET}"
        cache = stack.enter_context(tempfile.TemporaryDirectory())
        options = ["--allow", allowed, "--cache-dir", cache, "--log-failures-only"]
        address = stack.enter_context(Saiplan(binary).serve(*options)).address
        yield stack.enter_context(
            closing(_BucketApi(address, folder) if from_bucket else Api(address))
        )


def check(api: Api, scenario: Scenario, filters: int, tight: bool = True) -> Counter[str]:
    """Returns what was checked, in figures. Without `tight`, a plan may be of any width."""
    try:
        judge = Judge(api, scenario.truth, scenario.functions, scenario.replicas, scenario.derived)
        if tight and scenario.kind != "view":  # Only the writes to its base table are known.
            judge.demand_tightness(
                scenario.versions(), scenario.strays, excuse_fallbacks=scenario.is_hazardous
            )
        for n, filter in enumerate(judge.random_filters(random.Random(scenario.seed), filters)):
            judge.check(filter, cached=n % 2 == 1, splits=3 if n % 20 < 2 else 1)
        generator = random.Random(f"derived {scenario.seed}")
        for filter in judge.random_derived_filters(generator, filters // 5):
            judge.check(filter)
        if scenario.kind != "view":  # A copy of a view lacks its base table, and may be refused.
            check_spoiled_copies(judge, scenario.truth, scenario.seed)
        judge.tally.update(["tables", "tables begun on {} as {}".format(*scenario.path[0])])
        formats = {name[:2] for name in scenario.truth.partitions}
        judge.tally[f"tables of the kind {scenario.kind}"] = 1
        judge.tally["tables that mix formats"] = int(len(formats) > 1)
        judge.tally["SSTables"] = len(scenario.truth.partitions)
        return judge.tally
    except Exception as error:
        replay = f"--seed {scenario.seed} --schemas 1 --filters {filters}"
        error.add_note(f'now: {scenario.truth.now_text}\nreplay: make differential ARGS="{replay}"')
        raise
