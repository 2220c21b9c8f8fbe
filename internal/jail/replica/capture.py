"""Lets the supervisor copy a child of this process. entry_linux_amd64.go puts the first four names before this text.

The child stops in the C library's first fork handler, so every replica runs the other handlers, and Python's, for
itself. The parent describes the child, and then reads its memory for as long as it is asked to.
"""

import ctypes
import os
import select
import struct

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Callable

    BASE, HANDLER, ARMED, OWN = 0, 0, 0, b""

CHANNEL = 3
READ_WRITE, READ_EXECUTE, PRIVATE_ANONYMOUS_NOREPLACE = 3, 5, 0x100022
PR_GET_TID_ADDRESS = 40
PAGE = 4096
THREAD_BYTES = 768  # the part of the C library's record of a thread that holds its id
REHEARSAL_SECONDS = 10
PRESENT_FILE_EXCLUSIVE, PRESENT_EXCLUSIVE = 0xA1, 0x81  # the top byte of an entry in pagemap

libc = ctypes.CDLL(None)
word = ctypes.c_size_t
armed = word.from_address(ARMED)


def prepare() -> None:
    libc.mmap.restype = libc.pthread_self.restype = word
    if libc.mmap(word(BASE), word(len(OWN)), READ_WRITE, PRIVATE_ANONYMOUS_NOREPLACE, -1, word(0)) != BASE:
        raise OSError("the address is taken")
    ctypes.memmove(BASE, OWN, len(OWN))
    register = getattr(libc, "__register_atfork", None) or libc.pthread_atfork
    if libc.mprotect(word(BASE), word(PAGE), READ_EXECUTE) or register(None, None, word(HANDLER), None):
        raise OSError("the handler was refused")


def read(path: str) -> bytes:
    with open(path, "rb") as file:
        return file.read()


def mapped_files() -> "set[bytes]":
    return {line[line.index(b" /") + 1 :] for line in read("/proc/self/maps").splitlines() if b" /" in line}


def openssl_reseeders() -> list:
    """OpenSSL knows a fork by its process id, and every replica may have the template's."""
    paths = [os.fsdecode(path) for path in mapped_files() if b"libcrypto" in path]
    return [library.RAND_poll for library in (libc, *map(ctypes.CDLL, paths)) if hasattr(library, "RAND_poll")]


def end_rehearsal(done: "tuple[int, int]") -> None:
    """Takes the place of the end of a rehearsal, so that the pages which it has written to can be seen."""
    os.write(done[1], b".")
    select.select([], [], [])


def written_pages(pid: int) -> "list[bytes]":
    """Lists the stretches of a child's memory that are no longer shared."""
    stretches: "list[list[int]]" = []
    with open(f"/proc/{pid}/pagemap", "rb", 0) as pagemap:
        for line in read(f"/proc/{pid}/maps").splitlines():
            span, rights = line.split()[:2]
            start, end = (int(n, 16) // PAGE for n in span.split(b"-"))
            if rights == b"rw-p" and end - start < 1 << 14:
                for page, top in enumerate(os.pread(pagemap.fileno(), 8 * (end - start), 8 * start)[7::8], start):
                    if top & PRESENT_FILE_EXCLUSIVE != PRESENT_EXCLUSIVE:
                        continue
                    if page > start and stretches and sum(stretches[-1]) == page:
                        stretches[-1][1] += 1
                    else:
                        stretches.append([page, 1])
    return [b"%d %d" % (page * PAGE, count * PAGE) for page, count in stretches]


def fork(play_request: "Callable[[], int]") -> "Callable[..., None] | None":
    """Also returns in a rehearsal, whose channel is play_request's. That must run a script and call the result."""
    if len(os.listdir("/proc/self/fd")) > CHANNEL + 2:
        raise OSError("a replica would lose an open file")
    reseeders = openssl_reseeders()
    ended, alive = os.pipe()
    armed.value = 1
    child = os.fork()
    if not child:
        for reseed in reseeders:
            reseed()
        return None
    os.close(alive)
    armed.value = 0
    done, request = os.pipe(), play_request()
    rehearsal = os.fork()
    if not rehearsal:
        os.dup2(request, CHANNEL)
        return lambda *_: end_rehearsal(done)
    os.close(done[1])
    finished = select.select([done[0]], [], [], REHEARSAL_SECONDS)[0] and os.read(done[0], 1)
    busy = written_pages(rehearsal) if finished else []
    if ended not in select.select([CHANNEL, ended], [], [])[0] and os.read(CHANNEL, 1):
        serve(child, busy)
    os._exit(0)


def describe(child: int, memory: int) -> "list[bytes]":
    thread = libc.pthread_self()
    ours = memoryview(ctypes.string_at(thread, THREAD_BYTES)).cast("i")
    theirs = memoryview(os.pread(memory, THREAD_BYTES, thread)).cast("i")
    (thread_id,) = (thread + 4 * i for i in range(len(ours)) if (ours[i], theirs[i]) == (os.getpid(), child))
    cleared = word()
    if libc.prctl(PR_GET_TID_ADDRESS, ctypes.byref(cleared), word(0), word(0), word(0)):
        raise OSError("the kernel lacks CONFIG_CHECKPOINT_RESTORE")
    try:
        rseq = word.in_dll(libc, "__rseq_offset").value, ctypes.c_uint.in_dll(libc, "__rseq_size").value
    except ValueError:
        rseq = 0, 0
    # These come before the mappings, which then show as deleted any file that has been replaced.
    stats = {path: os.stat(path) for path in mapped_files()}
    files = [b"%d %d %d %s" % (s.st_ino, *divmod(s.st_ctime_ns, 10**9), path) for path, s in stats.items()]
    numbers = b"%d %d %d %d" % (thread_id, cleared.value, *rseq)
    stat, auxv, smaps = (read(f"/proc/{child}/{name}") for name in ("stat", "auxv", "smaps"))
    return [numbers, stat, auxv.hex().encode(), b"\n".join(files), smaps]


def serve(child: int, busy: "list[bytes]") -> None:
    memory = os.open(f"/proc/{child}/mem", os.O_RDONLY)
    with open(CHANNEL, "rb") as requests, open(CHANNEL, "wb", closefd=False) as replies:
        description = b"\0".join([*describe(child, memory), b"\n".join(busy)])
        replies.write(struct.pack("Q", len(description)) + description)
        replies.flush()
        while request := requests.read(16):
            address, size = struct.unpack("QQ", request)
            if replies.write(os.pread(memory, size, address)) != size:
                return
            replies.flush()


prepare()
