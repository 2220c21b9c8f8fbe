// hoard WAY MIB [stay] holds about that much memory in one way, and exits at once unless it is to stay.
// It exits with 3 if it is refused.
#define _GNU_SOURCE
#include <fcntl.h>
#include <netinet/in.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/inotify.h>
#include <sys/mman.h>
#include <sys/msg.h>
#include <sys/prctl.h>
#include <sys/sem.h>
#include <sys/sendfile.h>
#include <sys/shm.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum { KIB = 1 << 10, MIB = 1 << 20, PAGE = 4096, RW = PROT_READ | PROT_WRITE };
static char block[MIB];
static long want;

#define MUST(call) ({ long result = (long)(call); if (result == -1) { perror(#call); exit(3); } result; })
#define EVERY(step) for (long held = 0; held < want; held += (step))

static char *map(long size, int flags, int fd) { return (char *)MUST(mmap(0, size, RW, flags, fd, 0)); }

static long fill(int fd) {
	long total = 0, n;
	MUST(fcntl(fd, F_SETFL, O_NONBLOCK));
	while ((n = write(fd, block, 64 * KIB)) > 0) total += n;
	return total;
}

// spread calls take in as many processes as their limits need, each at most `each` times.
static void spread(long (*take)(void), int each) {
	int report[2], children[256], count = 0, status;
	MUST(pipe(report));
	for (long held = 0, taken; held < want; held += taken) {
		if (!(children[count++] = MUST(fork()))) {
			for (taken = 0; each-- > 0 && held + taken < want;) taken += take();
			MUST(write(report[1], &taken, sizeof taken));
			pause();
		}
		for (MUST(fcntl(report[0], F_SETFL, O_NONBLOCK)); read(report[0], &taken, sizeof taken) < 0; usleep(500))
			if (waitpid(-1, 0, WNOHANG) > 0) exit(3);
	}
	while (count--) // it was all held at once only if they are all still alive
		if (kill(children[count], SIGSTOP) || waitpid(children[count], &status, WUNTRACED) < 0 || !WIFSTOPPED(status)) exit(3);
}

static void anonymous(void) { map(want, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1); }

static void spike(void) {
	char *p = map(want, MAP_PRIVATE | MAP_ANONYMOUS, -1);
	madvise(p, want, MADV_HUGEPAGE);
	EVERY(PAGE) p[held] = 1;
	munmap(p, want);
}

static void *touch_and_exit(void *unused) { usleep(20000); spike(); exit(0); }

static void leaderless(void) {
	pthread_t thread;
	pthread_create(&thread, 0, touch_and_exit, 0);
	pthread_exit(0);
}

static void memfd(void) {
	int fd = MUST(memfd_create("hoard", 0));
	EVERY(MIB) MUST(write(fd, block, MIB));
}

static void forget(char *p) { EVERY(MIB) MUST(madvise(memset(p + held, 1, MIB), MIB, MADV_DONTNEED)); }
static void shared(void) { forget(map(want, MAP_SHARED | MAP_ANONYMOUS, -1)); }
static void zero(void) { forget(map(want, MAP_SHARED, MUST(open("/dev/zero", O_RDWR)))); }
static void trimmed(void) { EVERY(MIB) MUST(munmap((char *)memset(map(MIB, MAP_SHARED | MAP_ANONYMOUS, -1), 1, MIB) + PAGE, MIB - PAGE)); }
static void segments(void) { EVERY(MIB) MUST(shmdt(memset((void *)MUST(shmat(MUST(shmget(IPC_PRIVATE, MIB, 0600)), 0, 0)), 1, MIB))); }
static void semaphores(void) { EVERY(1024 * 64) MUST(semget(IPC_PRIVATE, 1024, 0600)); }

static void messages(void) {
	*(long *)block = 1;
	EVERY(16 * KIB) {
		int queue = MUST(msgget(IPC_PRIVATE, 0600));
		for (int i = 0; i < 4; i++) MUST(msgsnd(queue, block, 4000, 0));
	}
}

static void queues(void) {
	EVERY(80 * KIB) {
		char name[32];
		sprintf(name, "q%ld", held);
		int queue = MUST(syscall(SYS_mq_open, name, O_CREAT | O_RDWR, 0600, 0));
		for (int i = 0; i < 10; i++) MUST(syscall(SYS_mq_timedsend, queue, block, 8 * KIB, 0, 0));
	}
}

static void unlinked(void) {
	int fd = MUST(open("/dev/shm", O_TMPFILE | O_RDWR, 0600));
	EVERY(MIB) MUST(write(fd, block, MIB));
}

static void inodes(void) {
	EVERY(KIB) {
		char name[32];
		sprintf(name, "/tmp/%ld", held);
		close(MUST(creat(name, 0600)));
	}
}

static void tables(void) {
	char *p = map(want / PAGE * 2 * MIB, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1);
	madvise(p, want / PAGE * 2 * MIB, MADV_NOHUGEPAGE);
	EVERY(PAGE) block[0] += ((volatile char *)p)[held / PAGE * 2 * MIB];
}

static long one_area(void) {
	static int turn;
	MUST(mmap(0, PAGE, turn++ % 2 ? PROT_READ : PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
	return 180;
}

static long one_pipe(void) {
	int ends[2];
	MUST(pipe(ends));
	long n = fill(ends[1]);
	close(ends[1]);
	return n;
}

static long one_pair(int kind, int keep) {
	int ends[2];
	MUST(socketpair(AF_UNIX, kind, 0, ends));
	long n = fill(ends[1]);
	if (!keep) close(ends[1]);
	return n;
}
static long open_pair(void) { return one_pair(SOCK_STREAM, 1); }
static long closed_pair(void) { return one_pair(SOCK_SEQPACKET, 0); }

static long one_connection(int keep) {
	struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
	socklen_t size = sizeof address;
	int server = MUST(socket(AF_INET, SOCK_STREAM, 0)), client = MUST(socket(AF_INET, SOCK_STREAM, 0));
	MUST(bind(server, (void *)&address, size));
	MUST(listen(server, 1));
	MUST(getsockname(server, (void *)&address, &size));
	MUST(connect(client, (void *)&address, size));
	long n = fill(client);
	if (!keep) close(client);
	return n;
}
static long open_connection(void) { return one_connection(1); }
static long closed_connection(void) { return one_connection(0); }

static long one_epoll(void) {
	enum { WATCHED = 500 };
	static int first;
	for (int i = 0, new = !first; new && i < WATCHED; i++) first = MUST(eventfd(0, 0)) - i;
	int fd = MUST(epoll_create1(0));
	for (int i = 0; i < WATCHED; i++) MUST(epoll_ctl(fd, EPOLL_CTL_ADD, first + i, &(struct epoll_event){EPOLLIN}));
	return WATCHED * 192;
}

// post leaves a descriptor in passage, and closes it.
static void post(int socket, int fd) {
	union { struct cmsghdr header; char bytes[CMSG_SPACE(sizeof fd)]; } control = {{CMSG_LEN(sizeof fd), SOL_SOCKET, SCM_RIGHTS}};
	memcpy(CMSG_DATA(&control.header), &fd, sizeof fd);
	struct msghdr message = {.msg_iov = &(struct iovec){block, 1}, .msg_iovlen = 1, .msg_control = &control, .msg_controllen = sizeof control};
	MUST(sendmsg(socket, &message, 0));
	close(fd);
}

// mailbox returns a socket whose other end is open, or is itself in passage.
static int mailbox(int nested) {
	int ends[2];
	MUST(socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
	if (nested) post(mailbox(0), ends[0]);
	return ends[1];
}

// Past the user's allowance pipes are small, so sockets and a mapping hold a quarter.
static void nested(void) {
	long rest = want / 4, held = 0;
	for (int box, count = 0, ends[2]; held < want - rest; count++) {
		if (count % 100 == 0) box = mailbox(1);
		MUST(pipe(ends));
		fcntl(ends[1], F_SETPIPE_SZ, 256 * KIB);
		held += fill(ends[1]);
		close(ends[1]);
		post(box, ends[0]);
	}
	map(rest / 2, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1);
	for (held = 0; held < rest / 2;) held += open_pair();
}

// An epoll has a watch for each number that a file has had.
static void posted(void) {
	enum { FILES = 100, FIRST = 200, NUMBERS = 50 };
	int box = mailbox(0), files[FILES];
	for (int i = 0; i < FILES; i++) files[i] = MUST(eventfd(0, 0));
	EVERY(FILES * NUMBERS * 192) {
		static int fd, round;
		if (round % 8 == 0) post(box, dup(fd = MUST(epoll_create1(0))));
		for (int i = 0; i < FILES * NUMBERS; i++) {
			int number = MUST(dup2(files[i % FILES], FIRST + round % 8 * NUMBERS + i / FILES));
			MUST(epoll_ctl(fd, EPOLL_CTL_ADD, number, &(struct epoll_event){EPOLLIN}));
		}
		if (++round % 8 == 0) close(fd);
	}
}

static int watch_in_passage;

static void events(void) {
	enum { EVENTS = 8000, EACH = 512 };
	char name[256] = "/tmp/";
	memset(name + 5, 'n', 250);
	EVERY(EVENTS * EACH) {
		int fd = MUST(inotify_init1(0));
		MUST(inotify_add_watch(fd, "/tmp", IN_OPEN | IN_CLOSE));
		if (watch_in_passage) post(mailbox(0), fd);
	}
	for (int i = 0; i < EVENTS / 2; i++) close(MUST(creat(name, 0600)));
}

static void unread(void) { watch_in_passage = 1, events(); }

// One byte in a socket keeps a whole page of a file that has since been emptied.
static void pinned(void) {
	int file = MUST(open("/tmp", O_TMPFILE | O_RDWR, 0600)), box = -1;
	EVERY(PAGE) {
		if (held % (64 * PAGE) == 0) box = mailbox(0);
		MUST(pwrite(file, block, 1, 0));
		MUST(sendfile(box, file, &(off_t){0}, 1));
		MUST(ftruncate(file, 0));
	}
}

static void spliced(void) {
	int ends[2], box = -1;
	MUST(pipe(ends));
	EVERY(PAGE) {
		if (held % (64 * PAGE) == 0) box = mailbox(0);
		MUST(write(ends[1], block, 1));
		MUST(splice(ends[0], 0, box, 0, 1, 0));
	}
}

// The locks of an open file last while it is mapped.
static void locks(void) {
	EVERY(100 * 192) {
		int fd = MUST(open("/tmp", O_TMPFILE | O_RDWR, 0600));
		for (int i = 0; i < 100; i++) MUST(fcntl(fd, F_OFD_SETLK, &(struct flock){.l_type = F_WRLCK, .l_start = 2 * i, .l_len = 1}));
		map(PAGE, MAP_PRIVATE, fd);
		close(fd);
	}
}

// Each mapping of a child has a link of 64 bytes to that of each ancestor, even one that has ended.
static void lineage(void) {
	enum { DEPTH = 56 };
	int report[2];
	MUST(pipe(report));
	EVERY(DEPTH * DEPTH / 2 * 64) {
		char *p = map(PAGE, MAP_PRIVATE | MAP_ANONYMOUS, -1);
		*p = 1;
		if (held / (DEPTH * DEPTH / 2 * 64) % 2) MUST(mprotect(p, PAGE, PROT_READ));
	}
	if (want > MIB && !MUST(fork())) {
		for (int depth = 1; depth < DEPTH; depth++) {
			if (!MUST(fork())) close(report[1]), pause();
			int parent = getpid();
			if (MUST(fork())) _exit(0);
			while (getppid() == parent) usleep(1000);
		}
		MUST(write(report[1], block, 1));
		pause();
	}
	close(report[1]);
	if (want > MIB && read(report[0], block, 1) != 1) exit(3);
}

static void areas(void) { spread(one_area, 60000); }
static void pipes(void) { spread(one_pipe, 1000); }
static void hidden(void) { MUST(prctl(PR_SET_DUMPABLE, 0)); spread(open_pair, 500); }
static void pairs(void) { spread(closed_pair, 1000); }
static void connections(void) { spread(open_connection, 500); }
static void orphans(void) { spread(closed_connection, 500); }
static void epolls(void) { spread(one_epoll, 500); }

int main(int argc, char **argv) {
#define WAY(name) {#name, name}
	static const struct { const char *name; void (*hold)(void); } ways[] = {
		WAY(anonymous), WAY(spike), WAY(leaderless), WAY(memfd), WAY(shared), WAY(zero), WAY(trimmed), WAY(segments),
		WAY(semaphores), WAY(messages), WAY(queues), WAY(unlinked), WAY(inodes), WAY(tables), WAY(events), WAY(areas),
		WAY(pipes), WAY(hidden), WAY(pairs), WAY(connections), WAY(orphans), WAY(epolls),
		WAY(nested), WAY(posted), WAY(unread), WAY(pinned), WAY(spliced), WAY(locks), WAY(lineage),
	};
	want = atol(argv[2]) * MIB;
	for (unsigned i = 0; i < sizeof ways / sizeof *ways; i++)
		if (!strcmp(argv[1], ways[i].name)) return ways[i].hold(), argc > 3 ? pause() : 0;
	return 2;
}
