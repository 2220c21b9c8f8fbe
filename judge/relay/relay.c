// relay N OUTCOME COMMAND... runs a CMS manager, with a pair of FIFOs for each of N processes that are in other
// sandboxes. Their bytes travel over the relay's own stdin and stdout: as they are if N is 1, and otherwise in
// frames of an index, a length of two bytes, high first, and the data. A frame with no data ends a stream.
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

enum { HEAD = 3, MOST = 65535 };

struct chunk {
    struct chunk *next;
    size_t size;
    char data[];
};

// A channel queues what a process has sent, so that one which the manager is not reading holds up no other.
struct channel {
    char from[32], to[32];
    int to_fd;
    struct chunk *first, **last;
    pthread_cond_t filled;
    pthread_t sender;
};

static int count, ended[2];
static struct channel *channels;
static pthread_mutex_t queues = PTHREAD_MUTEX_INITIALIZER, output = PTHREAD_MUTEX_INITIALIZER;

static void need(int ok, const char *what) {
    if (!ok) {
        fprintf(stderr, "brig's relay: %s: %s\n", what, strerror(errno));
        _exit(125);
    }
}

static void put(int fd, const char *data, size_t size) {
    for (ssize_t n; size > 0 && (n = write(fd, data, size)) > 0; size -= n) data += n;
}

static void queue(struct channel *c, const char *data, size_t size) {
    struct chunk *chunk = malloc(sizeof *chunk + size);
    need(chunk != NULL, "malloc");
    chunk->next = NULL;
    chunk->size = size;
    memcpy(chunk->data, data, size);
    pthread_mutex_lock(&queues);
    *c->last = chunk;
    c->last = &chunk->next;
    pthread_mutex_unlock(&queues);
    pthread_cond_signal(&c->filled);
}

static void *receive(void *unused) {
    static char data[MOST];
    unsigned char head[HEAD];
    for (ssize_t n; count == 1 && (n = read(0, data, MOST)) > 0;) queue(channels, data, n);
    while (count > 1 && fread(head, HEAD, 1, stdin) == 1 && head[0] < count) {
        size_t size = head[1] << 8 | head[2];
        queue(&channels[head[0]], data, fread(data, 1, size, stdin));
    }
    for (int i = 0; i < count; i++) queue(&channels[i], data, 0);
    return unused;
}

static void *deliver(void *arg) {
    struct channel *c = arg;
    int fd = open(c->from, O_WRONLY | O_CLOEXEC);
    need(fd >= 0, c->from);
    for (size_t size = 1; size > 0;) {
        pthread_mutex_lock(&queues);
        while (!c->first) pthread_cond_wait(&c->filled, &queues);
        struct chunk *chunk = c->first;
        if (!(c->first = chunk->next)) c->last = &c->first;
        pthread_mutex_unlock(&queues);
        put(fd, chunk->data, size = chunk->size);
        free(chunk);
    }
    close(fd);
    return NULL;
}

static void *send_on(void *arg) {
    struct channel *c = arg;
    char frame[HEAD + MOST];
    for (ssize_t n = 1; n > 0;) {
        // A FIFO that has had no writer yet does not poll as ended.
        struct pollfd fds[] = {{.fd = c->to_fd, .events = POLLIN}, {.fd = ended[0], .events = POLLIN}};
        while (poll(fds, 2, -1) < 0) {}
        n = read(c->to_fd, frame + HEAD, MOST);
        if (n < 0 && !fds[1].revents) {
            n = 1;
            continue;
        }
        if (n < 0) n = 0;
        frame[0] = c - channels, frame[1] = n >> 8, frame[2] = n;
        pthread_mutex_lock(&output);
        count == 1 ? put(1, frame + HEAD, n) : put(1, frame, HEAD + n);
        pthread_mutex_unlock(&output);
    }
    if (count == 1) close(1);
    return NULL;
}

int main(int argc, char **argv) {
    if (argc < 4) return 0; // the run that only compiles
    count = atoi(argv[1]);
    channels = calloc(count, sizeof *channels);
    char **command = calloc(argc + 2 * count, sizeof *command);
    need(channels && command && pipe2(ended, O_CLOEXEC) == 0, "starting");
    memcpy(command, argv + 3, (argc - 3) * sizeof *command);
    for (int i = 0; i < count; i++) {
        struct channel *c = &channels[i];
        snprintf(command[argc - 3 + 2 * i] = c->from, sizeof c->from, "/tmp/from%d", i);
        snprintf(command[argc - 2 + 2 * i] = c->to, sizeof c->to, "/tmp/to%d", i);
        need(mkfifo(c->from, 0600) == 0 && mkfifo(c->to, 0600) == 0, "mkfifo");
        need((c->to_fd = open(c->to, O_RDONLY | O_NONBLOCK | O_CLOEXEC)) >= 0, c->to);
        c->last = &c->first;
        pthread_cond_init(&c->filled, NULL);
    }
    signal(SIGPIPE, SIG_IGN);
    pid_t manager = fork();
    need(manager >= 0, "fork");
    if (manager == 0) {
        need(dup2(open("input.txt", O_RDONLY), 0) == 0 && dup2(creat(argv[2], 0600), 1) == 1, "the manager's files");
        execvp(command[0], command);
        need(0, command[0]);
    }
    pthread_t thread;
    pthread_attr_t small; // the default follows the stack's limit, which is the whole memory
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, 256 << 10);
    need(!(errno = pthread_create(&thread, &small, receive, NULL)), "a thread");
    for (int i = 0; i < count; i++) {
        need(!(errno = pthread_create(&thread, &small, deliver, &channels[i])), "a thread");
        need(!(errno = pthread_create(&channels[i].sender, &small, send_on, &channels[i])), "a thread");
    }
    int status;
    need(waitpid(manager, &status, 0) == manager, "waitpid");
    close(ended[1]);
    for (int i = 0; i < count; i++) pthread_join(channels[i].sender, NULL);
    if (WIFSIGNALED(status)) raise(WTERMSIG(status));
    _exit(WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status));
}
