// burn WAY MS has children spend that much CPU time between them, and leaves their time to nobody.
#define _GNU_SOURCE
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define IS(way) (!strcmp(argv[1], way))

static long spent_us(void) {
	struct timespec now;
	clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &now);
	return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

int main(int argc, char **argv) {
	long each_us = IS("ignored") ? 50000 : 2000;
	if (IS("nocldwait")) sigaction(SIGCHLD, &(struct sigaction){.sa_flags = SA_NOCLDWAIT}, 0);
	else signal(SIGCHLD, SIG_IGN);
	for (long left_us = atol(argv[2]) * 1000; left_us > 0; left_us -= each_us) {
		int alive[2];
		if (pipe(alive)) return 3;
		long child = IS("untraced") ? syscall(SYS_clone, CLONE_UNTRACED | SIGCHLD, 0, 0, 0, 0) : fork();
		if (child < 0) return 3;
		if (!child) {
			while (spent_us() < each_us) {}
			if (IS("killed")) kill(getpid(), SIGKILL);
			_exit(0);
		}
		close(alive[1]);
		if (read(alive[0], &child, 1)) return 3;
		close(alive[0]);
	}
}
