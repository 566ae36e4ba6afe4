import argparse
import json
import sys
import traceback
from collections import Counter
from pathlib import Path

from differential.releases import both_series
from differential.run import check, kept_scenarios, serving
from harness.command import BINARY


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="differential")
    parser.add_argument("--seed", type=int, help="of the first table, if only one series is run")
    parser.add_argument(
        "--schemas", type=int, default=200, help="without --seed, half as many more"
    )
    parser.add_argument("--filters", type=int, default=500, help="for each table")
    parser.add_argument("--folder", type=Path, default=Path("build/differential"))
    parser.add_argument("--reuse", action="store_true", help="keep the tables of an earlier run")
    parser.add_argument("--resume", action="store_true", help="that, and skip those that passed")
    parser.add_argument("--bucket", action="store_true", help="read the tables from a bucket")
    return parser.parse_args()


def main() -> int:
    arguments = parse_arguments()
    folder: Path = arguments.folder.resolve()
    if arguments.seed is None:
        seeds = both_series(arguments.schemas)
    else:
        seeds = list(range(arguments.seed, arguments.seed + arguments.schemas))

    def tally_file(seed: int) -> Path:
        return folder / f"t{seed}" / f"passed-{arguments.filters}.json"

    pending = [seed for seed in seeds if not (arguments.resume and tally_file(seed).exists())]
    with serving(BINARY, folder, arguments.bucket) as api:
        for scenario in kept_scenarios(pending, folder, arguments.reuse or arguments.resume):
            tally_file(scenario.seed).unlink(missing_ok=True)
            try:
                tally = check(api, scenario, arguments.filters)
            except Exception as error:
                print("".join(traceback.format_exception_only(error)), flush=True)
            else:
                tally_file(scenario.seed).write_text(json.dumps(tally))

    failed = [seed for seed in seeds if not tally_file(seed).exists()]
    total: Counter[str] = Counter()
    for seed in set(seeds) - set(failed):
        total.update(json.loads(tally_file(seed).read_text()))
    for name, count in sorted(total.items()):
        print(f"{count:>12,} {name}")
    print(f"failed seeds: {failed}" if failed else "all passed")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
