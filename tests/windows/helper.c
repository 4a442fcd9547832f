// A user's program. It does what its arguments say, in order.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <windows.h>
// It needs the one above.
#include <tlhelp32.h>

static void start(char *line) {
    STARTUPINFOA startup = {sizeof startup};
    PROCESS_INFORMATION child;
    if (!CreateProcessA(NULL, line, NULL, NULL, FALSE, DETACHED_PROCESS, NULL, NULL, &startup, &child)) exit(99);
}

// As the console's host does, it runs the process's handlers on a new thread.
static void send_event(DWORD pid, DWORD_PTR event) {
    const LPTHREAD_START_ROUTINE handle = (void *)GetProcAddress(GetModuleHandleA("kernelbase.dll"), "CtrlRoutine");
    if (!CreateRemoteThread(OpenProcess(PROCESS_ALL_ACCESS, FALSE, pid), NULL, 0, handle, (void *)event, 0, NULL)) exit(98);
}

// The oldest accelkit.exe is the one that the user started.
static DWORD first_accelkit(void) {
    PROCESSENTRY32 entry = {sizeof entry};
    const HANDLE all = CreateToolhelp32Snapshot(TH32CS_SNAPPROCESS, 0);
    for (BOOL found = Process32First(all, &entry); found; found = Process32Next(all, &entry))
        if (!strcmp(entry.szExeFile, "accelkit.exe")) return entry.th32ProcessID;
    exit(97);
}

int main(int count, char **words) {
    for (int at = 1; at < count; at++) {
        const char *word = words[at];
        if (!strcmp(word, "print")) printf("%s\n", getenv(words[++at])), fflush(stdout);
        if (!strcmp(word, "sleep")) Sleep(atoi(words[++at]));
        if (!strcmp(word, "start")) start(words[++at]);
        if (!strcmp(word, "event")) send_event(first_accelkit(), atoi(words[++at]));
        if (!strcmp(word, "exit")) return strtoul(words[++at], NULL, 0);
        if (!strcmp(word, "hold")) {
            const size_t bytes = (size_t)atoi(words[++at]) << 20;
            char *volatile held = malloc(bytes);
            memset(held, 1, bytes);
        }
    }
    return 0;
}
