"""Check many random tables against the oracle: python tests/stress.py COUNT [FIRST_SEED]"""

import os
import random
import sys
import traceback

os.environ["NUMBA_BOUNDSCHECK"] = "1"

from samples import (
    CONTEXTS,
    check_counts,
    check_cut,
    check_gain,
    check_selection,
    check_tally,
    draw_case,
)


def check(seed):
    pick = random.Random(seed).choice
    case, backend, context = draw_case(pick), pick(["polars", "numba", "auto"]), pick(CONTEXTS)
    checker = (
        check_gain if context.startswith("rank") else pick([check_gain, check_gain, check_cut])
    )
    arguments = case, backend, context
    if seed % 4 == 0:
        checker, arguments = (
            pick([check_counts, check_tally, check_selection]),
            (case, backend, pick),
        )
    try:
        checker(*arguments)
    except BaseException as error:
        if isinstance(error, KeyboardInterrupt):
            raise
        frames = traceback.extract_tb(error.__traceback__)
        line = [frame for frame in frames if "site-packages" not in frame.filename][-1]
        summary = f"{checker.__name__} {backend} {context} {case.criterion} {case.options}"
        print(f"seed {seed}: {summary} {case.frame.dtypes}\n  {error!r:.300} at {line.name}")
        return False
    return True


if __name__ == "__main__":
    count, first = int(sys.argv[1]), int(sys.argv[2]) if len(sys.argv) > 2 else 0
    failed = sum(not check(seed) for seed in range(first, first + count))
    print(f"{count - failed} passed, {failed} failed")
    sys.exit(bool(failed))
