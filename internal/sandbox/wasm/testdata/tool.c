// A WASI program whose first argument says what to do.
#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>
#include <wasi/api.h>

static int cat(const char *name) {
  FILE *in = strcmp(name, "-") ? fopen(name, "r") : stdin;
  if (!in) return 1;
  for (int c; (c = getc(in)) != EOF;) putchar(c);
  return 0;
}

static int files(void) {
  mkdir("out", 0755);
  FILE *f = fopen("/box/out/draft", "w");
  fputs("xne", f);
  fseek(f, 0, SEEK_SET);
  fputs("o", f);
  fclose(f);
  f = fopen("out/draft", "a");
  fputs(" two", f);
  fclose(f);
  rename("out/draft", "out/final");
  DIR *dir = opendir("out");
  for (struct dirent *e; (e = readdir(dir));) puts(e->d_name);
  return rmdir("out") == 0;
}

void *volatile kept;

int main(int argc, char **argv) {
  const char *job = argv[1];
  if (!strcmp(job, "cat")) return cat(argv[2]);
  if (!strcmp(job, "files")) return files();
  if (!strcmp(job, "env")) return printf("%s %d\n", getenv("MODE"), time(0) > 1700000000), 3;
  if (!strcmp(job, "random")) return printf("%u%u\n", arc4random(), arc4random()), 0;
  if (!strcmp(job, "renumber")) return __wasi_fd_renumber(open("data", O_RDONLY), atoi(argv[2]));
  if (!strcmp(job, "sleep")) sleep(1000);
  if (!strcmp(job, "spin")) for (;;) kept = 0;
  if (!strcmp(job, "eat")) while ((kept = malloc(1 << 20))) memset(kept, 1, 1 << 20);
  if (!strcmp(job, "fill")) {
    FILE *f = fopen("/tmp/fill", "w");
    while (fputs("0123456789", f) != EOF) {}
    return 1;
  }
  abort();
}
