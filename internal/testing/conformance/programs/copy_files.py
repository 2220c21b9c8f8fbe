"""Copies one of the request's files, changes another, and writes one that is not collected."""

import os

os.makedirs("out/deep")
with open("in/é b.bin", "rb") as source, open("out/deep/copy.bin", "wb") as copy:
    copy.write(source.read())
with open("notes.txt", "a") as notes:
    notes.write("two\n")
with open("out/other.txt", "w") as other:
    other.write("not asked for")
