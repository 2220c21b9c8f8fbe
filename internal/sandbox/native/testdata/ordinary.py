"""Does, within 128 MiB, what a careless count of memory would take for much more."""

import mmap
import multiprocessing
import os
import shutil
import signal
import socket
import subprocess
from multiprocessing import shared_memory

heap = b"x" * (64 << 20)  # every child below shares it
with multiprocessing.get_context("fork").Pool(8) as pool:
    assert sum(pool.map(abs, range(1000))) == 499500
for _ in range(20):
    subprocess.run(["true"], check=True)

for _ in range(20):
    with mmap.mmap(-1, 32 << 20) as area:
        area[0] = 1
block = shared_memory.SharedMemory(create=True, size=1 << 30)
block.close()
block.unlink()

pipes = [os.pipe() for _ in range(200)]
server = socket.create_server(("127.0.0.1", 0), backlog=300)
clients = [socket.create_connection(server.getsockname()) for _ in range(300)]
accepted = [server.accept() for _ in range(100)]

# Descriptors stay in passage, one of them a socket that holds another, while the program goes on.
outer, inner = socket.socketpair(), socket.socketpair()
socket.send_fds(inner[0], [b"x"], [pipes[0][0]])
socket.send_fds(outer[0], [b"x"], [inner[1].fileno()])
inner[1].close()
for _ in range(20):
    subprocess.run(["true"], check=True, capture_output=True)
sum(range(5_000_000))
assert len(socket.recv_fds(outer[1], 1, 1)[1]) == 1

with open(shutil.copy("/bin/true", "copy"), "rb") as file:
    assert clients[0].sendfile(file) > 0

child = subprocess.Popen(["sleep", "600"])
child.send_signal(signal.SIGSTOP)
assert os.WIFSTOPPED(os.waitpid(child.pid, os.WUNTRACED)[1])
child.send_signal(signal.SIGCONT)
child.terminate()
assert child.wait() == -signal.SIGTERM

sum(range(5_000_000))  # long enough for a survey
print("done")
