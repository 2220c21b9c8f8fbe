"""Stands for a project's slow preparation: installing, compiling, making fixtures."""

import json
import pathlib
import statistics

samples = [[n * n % 17 for n in range(size)] for size in range(1, 40)]
pathlib.Path("build").mkdir()
pathlib.Path("build/cases.json").write_text(json.dumps([(s, statistics.median(s)) for s in samples]))
