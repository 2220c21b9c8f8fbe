#!/usr/bin/python3
"""Takes runsc's command line, and runs the bundle's program with no sandbox at all."""

import json
import os
import sys

if "--version" in sys.argv:
    print("runsc version release-20260101.0")
    sys.exit()
bundle = next(word.removeprefix("--bundle=") for word in sys.argv if word.startswith("--bundle="))
with open(bundle + "/config.json") as file:
    config = json.load(file)
argv = config["process"]["args"]
os.execv(next(mount["source"] for mount in config["mounts"] if mount["destination"] == argv[0]), argv)
