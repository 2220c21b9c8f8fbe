"""Prints every reply, variable, file and part of /proc in which a grant's secrets could show."""

import contextlib
import glob
import os

import host

for path in ["/customers/7", "/admin", "/special/moved", "/special/drop", "/special/echo", "/customers/7"]:
    reply = host.get("crm", path)
    print(reply.status, reply.headers, reply.text)
print(os.environ)

names = glob.glob("/proc/net/tcp*") + glob.glob("/proc/net/unix") + ["/proc/cmdline", "/etc/hosts"]
for part in ["environ", "cmdline", "maps", "mountinfo", "status"]:
    names += glob.glob(f"/proc/[0-9]*/{part}")
for top in ["/box", "/tmp", "/dev/shm", "/run"]:
    for directory, _, files in os.walk(top):
        names += [os.path.join(directory, name) for name in files]
for name in filter(os.path.isfile, names):
    with contextlib.suppress(OSError), open(name, "rb") as file:
        print(name, file.read(1 << 18).decode("ascii", "ignore"))
