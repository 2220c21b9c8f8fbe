"""Forks this interpreter into sandboxes, on the supervisor's word. Only the children return.

The server runs as root and never sees a request. Descriptor 3 is a socket to the supervisor, and 4 holds
the loop that runs a script of system calls. Each message is such a script, with the descriptors that it
uses and one on which to report how the child ended.
"""

import _signal  # type: ignore[import-not-found]
import _socket
import ctypes
import fcntl
import os
import select
import struct

FIRST_FD = 200
SCRIPT_BYTES = 1 << 16
PIDFD_OPEN = 434


def serve() -> None:
    libc = ctypes.CDLL(None, use_errno=True)
    libc.mmap.restype = ctypes.c_void_p
    libc.mmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t, *[ctypes.c_int] * 3, ctypes.c_long]
    readable_executable, private = 5, 2
    run = ctypes.PYFUNCTYPE(None, ctypes.c_void_p)(libc.mmap(None, 256, readable_executable, private, 4, 0))
    os.close(4)
    script = ctypes.create_string_buffer(SCRIPT_BYTES)
    supervisor = _socket.socket(fileno=3)
    supervisor.send(struct.pack("Q", ctypes.addressof(script)))

    # Python ignores two signals of its own accord. Any other was ignored by whoever started brig, as nohup does.
    ignored = {n for n in range(1, _signal.NSIG) if _signal.getsignal(n) == _signal.SIG_IGN}
    inherited = ignored - {_signal.SIGPIPE, _signal.SIGXFSZ}

    children: "dict[int, tuple[int, int]]" = {}
    poll = select.poll()
    poll.register(3, select.POLLIN)
    while True:
        for ready, _ in poll.poll():
            if ready != 3:
                poll.unregister(ready)
                report(ready, *children.pop(ready))
                continue
            size, rights, _, _ = supervisor.recvmsg_into([script], _socket.CMSG_SPACE(4 * 32))
            if size == 0:  # stay for the children, whose ends are still to be reported
                poll.unregister(3)
                supervisor.close()
                continue
            pipe, *fds = memoryview(rights[0][2]).cast("i")
            pid = fork(libc, fds)
            if pid == 0:
                supervisor.detach()
                run(ctypes.addressof(script))  # returns only once every step has succeeded
                for n in inherited:
                    _signal.signal(n, _signal.default_int_handler if n == _signal.SIGINT else _signal.SIG_DFL)
                return
            os.closerange(FIRST_FD, FIRST_FD + len(fds))
            if pid < 0:
                os.close(pipe)
                continue
            pidfd = above(libc.syscall(PIDFD_OPEN, pid, 0))  # os has it only from Python 3.9
            children[pidfd] = pid, above(pipe)
            poll.register(pidfd, select.POLLIN)
        if not children and supervisor.fileno() < 0:
            os._exit(0)


def fork(libc: ctypes.CDLL, fds: "list[int]") -> int:
    for i, fd in enumerate(fds):
        os.dup2(fd, FIRST_FD + i)
        os.close(fd)
    try:
        return os.fork() if libc.setns(FIRST_FD, 0) == 0 else -1
    except OSError:
        return -1


def above(fd: int) -> int:
    """Keeps what stays open clear of the numbers that scripts use."""
    moved = fcntl.fcntl(fd, fcntl.F_DUPFD, FIRST_FD + 32)
    os.close(fd)
    return moved


def report(pidfd: int, pid: int, pipe: int) -> None:
    _, status, usage = os.wait4(pid, 0)
    try:
        os.write(pipe, struct.pack("qq", status, usage.ru_maxrss))
    except BrokenPipeError:
        pass
    os.close(pipe)
    os.close(pidfd)


serve()
