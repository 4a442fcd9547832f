// What a simulated library with kernels of its own asks of a simulated runtime.
#include <stddef.h>
#include <stdint.h>

// Is given its stream's priority, and returns the milliseconds that it seems to have taken.
typedef double library_kernel(void *argument, int priority);

// Queues a kernel. Returns 0, or the runtime's status.
int sim_library_kernel(void *stream, library_kernel *run, void *argument);
// For a running kernel: the host's memory behind a device's. Null after an illegal access.
void *sim_resolve(uintptr_t address, size_t bytes);
// The folder of this thread's device, or null if it has none.
const char *sim_current_card(void);
