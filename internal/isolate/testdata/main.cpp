#include <cstdio>
#include <cstdlib>
#include <cstring>

int main(int, char **argv) {
	const int size = 50 << 20;
	if (!strcmp(argv[1], "fail")) return 3;
	while (!strcmp(argv[1], "spin")) {}
	do memset(new char[size], 1, size);
	while (!strcmp(argv[1], "hog"));
	printf("%d\n", size);
}
