// Wine 8 lacks this library, from which Rust's standard library takes its random numbers.
#include <windows.h>

BOOLEAN NTAPI SystemFunction036(void *into, ULONG bytes);

BOOL WINAPI ProcessPrng(BYTE *into, SIZE_T bytes) { return SystemFunction036(into, bytes); }
