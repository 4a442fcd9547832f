// A user's program. It does what its arguments say, in order.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <windows.h>

static void start(char *line) {
    STARTUPINFOA startup = {sizeof startup};
    PROCESS_INFORMATION child;
    if (!CreateProcessA(NULL, line, NULL, NULL, FALSE, DETACHED_PROCESS, NULL, NULL, &startup, &child)) exit(99);
}

int main(int count, char **words) {
    for (int at = 1; at < count; at++) {
        const char *word = words[at];
        if (!strcmp(word, "print")) printf("%s\n", getenv(words[++at])), fflush(stdout);
        if (!strcmp(word, "sleep")) Sleep(atoi(words[++at]));
        if (!strcmp(word, "start")) start(words[++at]);
        if (!strcmp(word, "exit")) return strtoul(words[++at], NULL, 0);
        if (!strcmp(word, "hold")) {
            const size_t bytes = (size_t)atoi(words[++at]) << 20;
            char *volatile held = malloc(bytes);
            memset(held, 1, bytes);
        }
    }
    return 0;
}
