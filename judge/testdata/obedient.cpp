// Does what the first word of its input says, so that one compilation meets every verdict.
#include <cstdio>
#include <cstdlib>
#include <cstring>

static int depth(int n) {
    volatile char frame[200];
    frame[0] = 1;
    return n == 0 ? 0 : depth(n - 1) + frame[0];
}

int main() {
    char word[16];
    int n = 0;
    if (std::scanf("%15s %d", word, &n) != 2) return 9;
    auto is = [&](const char *w) { return std::strcmp(word, w) == 0; };
    if (is("double")) std::printf("%d\n", 2 * n);
    if (is("deep")) std::printf("%d\n", depth(n));
    if (is("crash")) std::abort();
    if (is("spin")) for (volatile int i = 0;; i = 0) (void)i;
    if (is("flood")) for (;;) std::puts("yyyyyyyyyyyyyyyyyyyyyyyyyyyyyyy");
    if (is("hog")) for (;;) {
        volatile char *block = static_cast<char *>(std::malloc(1 << 20));
        for (int i = 0; i < 1 << 20; i += 4096) block[i] = 1;
    }
    if (is("echo")) for (int i = 0, x; i < n && std::scanf("%d", &x) == 1; i++) {
        std::printf("%d\n", 2 * x);
        std::fflush(stdout);
    }
}
