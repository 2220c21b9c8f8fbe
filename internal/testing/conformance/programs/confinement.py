"""Reports, as JSON, what this process holds and may do."""

import ctypes
import errno
import json
import os
import stat

libc = ctypes.CDLL(None, use_errno=True)
PR_GET_NO_NEW_PRIVS = 39
CALLS = {  # their numbers on x86_64 and on aarch64
    "close": (3, 57),
    "unshare": (272, 97),
    "setns": (308, 268),
    "mount": (165, 40),
    "bpf": (321, 280),
    "keyctl": (250, 219),
    "userfaultfd": (323, 282),
    "io_uring_setup": (425, 425),
    "clone3": (435, 435),
}


def opens(path: str, flags: int) -> bool:
    try:
        os.close(os.open(path, flags))
    except OSError:
        return False
    return True


def answer(numbers: tuple[int, int]) -> str:
    """Makes a call with every argument invalid, so that it has no effect even where it is allowed."""
    number = numbers[os.uname().machine == "aarch64"]
    if libc.syscall(number, *[ctypes.c_long(-1)] * 5) >= 0:
        return "success"
    return errno.errorcode[ctypes.get_errno()]


def dangerous(name: str) -> bool:
    path = "/dev/" + name
    powerful = name in ("mem", "kmem", "port", "kvm", "vsock") or stat.S_ISBLK(os.lstat(path).st_mode)
    return powerful and os.access(path, os.R_OK)


with open("/proc/self/status") as file:
    status = dict(line.split(":", 1) for line in file)
places = ["/", "/usr", "/usr/bin", "/usr/lib", "/etc", "/dev", "/sys", "/box", "/tmp", "/dev/shm"]
report = {
    # The listing's own descriptor is closed again by the time that it is looked at.
    "descriptors": sorted(int(fd) for fd in os.listdir("/proc/self/fd") if os.path.lexists("/proc/self/fd/" + fd)),
    "ids": [*os.getresuid(), *os.getresgid(), *os.getgroups()],
    "capabilities": {name: int(status[name], 16) for name in ("CapInh", "CapPrm", "CapEff", "CapBnd")},
    "noNewPrivs": libc.prctl(PR_GET_NO_NEW_PRIVS, *[ctypes.c_long(0)] * 4),
    "terminal": any(map(os.isatty, range(3))) or opens("/dev/tty", os.O_RDONLY),
    "writable": [place for place in places if os.access(place, os.W_OK)],
    "devices": [name for name in os.listdir("/dev") if dangerous(name)],
    "calls": {name: answer(numbers) for name, numbers in CALLS.items()},
}
print(json.dumps(report))
