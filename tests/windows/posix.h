// What the simulated drivers use and MinGW lacks. It is included before each of their sources.
#include <fcntl.h>
#include <io.h>
#include <stdio.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define O_CLOEXEC O_BINARY
#define tell tell_hook
#define pause() sleep(1000)
#define pread(file, into, bytes, offset) (lseek(file, offset, SEEK_SET), read(file, into, bytes))
#define dprintf(file, ...) ({ char text_[4096]; write(file, text_, snprintf(text_, sizeof text_, __VA_ARGS__)); })

// A folder cannot be opened, and is only ever opened to see whether it exists.
static inline int open_file_or_folder(const char *path, int flags, int mode) {
    if (strcmp(path + strlen(path) - 2, "/.") != 0) return open(path, flags, mode);
    return access(path, F_OK) == 0 ? open("NUL", O_RDONLY) : -1;
}
#define open(path, flags, ...) open_file_or_folder(path, flags, 0644)

// <windows.h> would take too many names.
#ifndef HAS_WINDOWS_H
__declspec(dllimport) void *GetModuleHandleA(const char *), *GetProcAddress(void *, const char *);
#endif
#define dlopen(name, flags) GetModuleHandleA(strcmp(name, "libcuda.so.1") ? "amdhip64_7.dll" : "nvcuda.dll")
#define dlsym GetProcAddress

static inline char *strsep(char **rest, const char *separators) {
    char *first = *rest, *end = first ? strpbrk(first, separators) : NULL;
    *rest = end ? (*end = 0, end + 1) : NULL;
    return first;
}

static inline void *memmem(const void *within, size_t bytes, const void *wanted, size_t length) {
    for (const char *at = within; bytes >= length; at++, bytes--)
        if (!memcmp(at, wanted, length)) return (void *)at;
    return NULL;
}

#define PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP PTHREAD_RECURSIVE_MUTEX_INITIALIZER
typedef int cpu_set_t;
#define sched_getaffinity(...) 0
#define CPU_COUNT(set) 1

// No memory is shared between processes, so each card has `no_ipc`.
#define memfd_create(...) -1
#define MAP_FAILED NULL
#define mmap(...) NULL
#define munmap(...) 0

// Enough to call a function that never returns, on a stack of its own.
typedef struct {
    void *ss_sp;
    size_t ss_size;
} stack_t;
typedef struct {
    stack_t uc_stack;
    void (*function)(void);
} ucontext_t;
#define getcontext(context) 0
#define makecontext(context, run, count) ((context)->function = run)
static inline void setcontext(const ucontext_t *context) {
    const size_t top = ((size_t)context->uc_stack.ss_sp + context->uc_stack.ss_size - 64) & -16;
    __asm__ volatile("mov %0, %%rsp; call *%1" : : "r"(top), "r"(context->function) : "memory");
}

// GCC's own two restore a wrong frame on Windows.
#define __builtin_setjmp(state) ({ \
    __label__ resumed; \
    int is_resumed_ = 0; \
    __asm__ goto("lea %l[resumed](%%rip), %%rax; mov %%rax, (%0); mov %%rsp, 8(%0); mov %%rbp, 16(%0)" : : "c"(state) \
                 : "rax", "rbx", "rsi", "rdi", "r12", "r13", "r14", "r15", "xmm6", "xmm7", "xmm8", "xmm9", "xmm10", "xmm11", "xmm12", \
                   "xmm13", "xmm14", "xmm15", "memory" : resumed); \
    if (0) resumed: is_resumed_ = 1; \
    is_resumed_; \
})
#define __builtin_longjmp(state, one) __asm__ volatile("mov 8(%0), %%rsp; mov 16(%0), %%rbp; jmp *(%0)" : : "c"(state) : "memory")
