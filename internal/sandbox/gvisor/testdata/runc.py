#!/usr/bin/python3
"""Takes runsc's command line, and runs the bundle in an ordinary container."""

import json
import os
import sys

if "--version" in sys.argv:
    print("runsc version release-20260101.0")
    sys.exit()
options = dict(word[2:].split("=", 1) for word in sys.argv if word.startswith("--") and "=" in word)
with open(options["bundle"] + "/config.json") as file:
    config = json.load(file)
config["mounts"].insert(0, {"destination": "/dev", "type": "tmpfs"})
for mount in config["mounts"]:
    mount.setdefault("source", mount["type"])
with open(options["bundle"] + "/config.json", "w") as file:
    json.dump(config, file)
os.execvp("runc", ["runc", "--root", options["root"], "run", "--bundle", options["bundle"], sys.argv[-1]])
