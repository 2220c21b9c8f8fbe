// A program for the tests to run in a box. The first argument says what it does.
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

static void spin(double seconds) {
	while (clock() < seconds * CLOCKS_PER_SEC)
		for (volatile int i = 0; i < 100000; i++) {}
}

static void ready(void) {
	puts("ready");
	fflush(stdout);
}

static void outcome(const char *name, long result) {
	printf("%s:%s\n", name, result < 0 ? strerrorname_np(errno) : "ok");
}

int main(int argc, char **argv) {
	static char block[1 << 16];
	const char *what = argv[1];
	double n = argc > 2 ? atof(argv[2]) : 0;
#define IS(name) (!strcmp(what, name))
	if (IS("exit")) return n;
	if (IS("segv")) raise(SIGSEGV);
	if (IS("spin")) spin(n);
	if (IS("hang")) {
		ready();
		pause();
	}
	if (IS("spin-children")) { // n children spin for argv[3] seconds each, and nobody waits for them
		int done[2];
		if (pipe(done)) return 1;
		for (int i = 0; i < n; i++)
			if (!fork()) {
				spin(atof(argv[3]));
				_exit(0);
			}
		close(done[1]);
		ready();
		return read(done[0], block, 1);
	}
	if (IS("touch")) { // megabytes
		volatile char *p = malloc(n * (1 << 20));
		if (!p) return 7;
		for (long i = 0; i < n * (1 << 20); i += 4096) p[i] = 1;
		if (argc > 3) pause();
	}
	if (IS("write")) { // megabytes, to stdout
		for (int i = 0; i < n * 16; i++)
			if (write(1, block, sizeof block) < 0) return 1;
	}
	if (IS("forks")) {
		int count = 1;
		for (pid_t pid; count < 20 && (pid = fork()) >= 0; count++)
			if (!pid) pause();
		printf("%d\n", count);
	}
	if (IS("nest")) { // n directories deep, with a link to argv[3] at the bottom
		for (int i = 0; i < n; i++)
			if (mkdir("d", 0700) || chdir("d")) return 1;
		return symlink(argv[3], "link");
	}
	if (IS("calls")) {
		int fd = open("file", O_RDWR | O_CREAT, 0600);
		struct flock lock = {.l_type = F_WRLCK};
		cpu_set_t cpus;
		outcome("flock", flock(fd, LOCK_EX));
		outcome("setlk", fcntl(fd, F_SETLK, &lock));
		outcome("getfl", fcntl(fd, F_GETFL));
		outcome("chmod", chmod("file", 0755));
		outcome("chmod-setuid", chmod("file", 04755));
		outcome("fchmod-setgid", fchmod(fd, 02755));
		outcome("fchmodat-setuid", fchmodat(AT_FDCWD, "file", 04755, 0));
		outcome("open-setuid", open("new", O_WRONLY | O_CREAT, 04755));
		outcome("mknod-setuid", mknod("node", S_IFREG | 04755, 0));
		sched_getaffinity(0, sizeof cpus, &cpus);
		outcome("setaffinity", sched_setaffinity(0, sizeof cpus, &cpus));
		outcome("keyctl", syscall(SYS_keyctl, -1));
	}
	if (IS("foreground")) printf("%d\n", isatty(0) && open("/dev/tty", O_RDWR) >= 0 && read(0, block, 1) == 1);
	return 0;
}
