// What the simulated drivers use and MinGW lacks. It is included before each of their sources.
#include <fcntl.h>
#include <io.h>
#include <stdio.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define O_CLOEXEC O_BINARY
#define pause() sleep(1000)
#define pread(file, into, bytes, offset) (lseek(file, offset, SEEK_SET), read(file, into, bytes))
#define dprintf(file, format, text) write(file, text, strlen(text))

// A folder cannot be opened, and is only ever opened to see whether it exists.
static inline int open_file_or_folder(const char *path, int flags, int mode) {
    if (strcmp(path + strlen(path) - 2, "/.") != 0) return open(path, flags, mode);
    return access(path, F_OK) == 0 ? open("NUL", O_RDONLY) : -1;
}
#define open open_file_or_folder
