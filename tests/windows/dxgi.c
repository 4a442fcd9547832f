// dxgi.dll, against MinGW's header. Adapters are the folders display/N, each with these files:
//   name, ids VENDOR DEVICE, memory DEDICATED SHARED, luid, flags
//   budget   what a process is granted. It uses what the simulated CUDA or HIP has allocated
#define UNSUPPORTED E_FAIL
#define INITGUID
#include <dxgi1_4.h>

#define HAS_WINDOWS_H
#include "posix.h"
#include "../simulators/machine.h"

struct adapter {
    IDXGIAdapter3Vtbl *table;
    place at;
};
#define AT(this) (&((struct adapter *)(this))->at)

static ULONG release(void *this) { return 1; }

static HRESULT query(IDXGIAdapter3 *this, REFIID id, void **out) { return IsEqualIID(id, &IID_IDXGIAdapter3) ? (*out = this, S_OK) : E_NOINTERFACE; }

static HRESULT describe(IDXGIAdapter3 *this, DXGI_ADAPTER_DESC1 *out) {
    char name[128];
    long long ids[2], memory[2];
    const int status = text(AT(this), "name", name, sizeof name) ?: numbers(AT(this), "ids", ids, 2) ?: numbers(AT(this), "memory", memory, 2);
    *out = (DXGI_ADAPTER_DESC1){.VendorId = ids[0], .DeviceId = ids[1], .DedicatedVideoMemory = memory[0], .SharedSystemMemory = memory[1]};
    MultiByteToWideChar(CP_UTF8, 0, name, -1, out->Description, 128);
    (void)NUMBER(AT(this), "flags", &out->Flags);
    return status ?: NUMBER(AT(this), "luid", &out->AdapterLuid.LowPart);
}

static HRESULT memory_info(IDXGIAdapter3 *this, UINT node, DXGI_MEMORY_SEGMENT_GROUP group, DXGI_QUERY_VIDEO_MEMORY_INFO *out) {
    void *runtime = GetModuleHandleA("nvcuda.dll") ?: GetModuleHandleA("amdhip64_7.dll");
    *out = (DXGI_QUERY_VIDEO_MEMORY_INFO){.CurrentUsage = runtime ? ((size_t(*)(void))GetProcAddress(runtime, "sim_allocated"))() : 0};
    return node || group != DXGI_MEMORY_SEGMENT_GROUP_LOCAL ? E_INVALIDARG : NUMBER(AT(this), "budget", &out->Budget);
}

static HRESULT enumerate(IDXGIFactory1 *this, UINT index, IDXGIAdapter1 **out) {
    static IDXGIAdapter3Vtbl table = {.QueryInterface = query, .Release = (void *)release, .GetDesc1 = describe, .QueryVideoMemoryInfo = memory_info};
    if (index >= count_places("display/")) return DXGI_ERROR_NOT_FOUND;
    struct adapter *made = malloc(sizeof *made);
    made->table = &table, name_place(&made->at, "display/%u", index);
    return *out = (void *)made, S_OK;
}

HRESULT CreateDXGIFactory1(REFIID id, void **out) {
    static IDXGIFactory1Vtbl table = {.Release = (void *)release, .EnumAdapters1 = enumerate};
    static IDXGIFactory1 factory = {&table};
    return IsEqualIID(id, &IID_IDXGIFactory1) ? (*out = &factory, S_OK) : E_NOINTERFACE;
}
