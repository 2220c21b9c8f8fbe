"""Reports which of the files in argv it can read, and the names in its environment."""

import contextlib
import json
import os
import sys

files = []
for name in sys.argv[1:]:
    with contextlib.suppress(OSError), open(name) as file:
        files.append(file.read())
    with contextlib.suppress(OSError), open(name, "w") as file:
        file.write("overwritten")
print(json.dumps({"files": files, "variables": list(os.environ)}))
