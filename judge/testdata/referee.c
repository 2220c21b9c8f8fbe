/* A Kattis interactor. Its input is a word for the solution, then a factor that the replies must show. */
#include <stdio.h>
#include <string.h>

int main(int argc, char **argv) {
    char word[16], message[256];
    int factor, reply;
    if (argc < 4 || fscanf(fopen(argv[1], "r"), "%15s %d", word, &factor) != 2) return 1;
    printf("%s 50\n", word);
    for (int i = 1; i <= 50; i++) {
        printf("%d\n", i);
        fflush(stdout);
        if (scanf("%d", &reply) != 1 || reply != factor * i) {
            snprintf(message, sizeof message, "%sjudgemessage.txt", argv[3]);
            fprintf(fopen(message, "w"), "bad reply to %d", i);
            return 43;
        }
    }
    return 42;
}
