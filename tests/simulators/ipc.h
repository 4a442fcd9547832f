// Memory and events that another process opens. Both are memfds, so two processes really share them.
//
// Memory that its exporter frees turns to 0xEE for everyone. An event's work is done only once an
// importer waits for it. With a card's `no_ipc`, nothing can be exported, and its `export` is a
// gate before memory is.
enum { ALREADY_MAPPED = 208, INVALID_HANDLE = 400 };

struct ticket {
    int process, file;
    size_t bytes;
    char owner[48];
};

static void *make_ticket(void *out, size_t bytes, int *file) {
    struct ticket made = {getpid(), *file = memfd_create("simulated", MFD_CLOEXEC), bytes};
    strcpy(made.owner, card.path);
    memcpy(out, &made, sizeof made);
    return ftruncate(*file, bytes) ? NULL : mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, *file, 0);
}

static void *open_ticket(const void *handle, struct ticket *ticket) {
    char path[64];
    memcpy(ticket, handle, sizeof *ticket);
    snprintf(path, sizeof path, "/proc/%d/fd/%d", ticket->process, ticket->file);
    const int file = ticket->process == getpid() || strcmp(ticket->owner, card.path) ? -1 : open(path, O_RDWR);
    void *mapped = mmap(NULL, ticket->bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    return close(file), mapped == MAP_FAILED ? NULL : mapped;
}

static int find_range(uintptr_t *base, size_t *bytes, uintptr_t address) {
    LOCKED;
    for (struct allocation *it = allocations; it; it = it->next)
        if (address - it->address < it->bytes) return *base = it->address, *bytes = it->bytes, CHECKED(0);
    return NOT_FOUND;
}

static int export_memory(void *out, uintptr_t base) {
    if (gate(&card, "export")) return INVALID_VALUE;
    LOCKED;
    struct allocation *it = allocations;
    while (it && it->address != base) it = it->next;
    if (!it || it->is_imported || it->device != current || exists(&card, "no_ipc")) return INVALID_VALUE;
    if (!it->file) {
        char *shared = memcpy(make_ticket(it->ticket, it->bytes, &it->file), it->host, it->bytes);
        free(it->host), it->host = shared;
    }
    return memcpy(out, it->ticket, sizeof it->ticket), CHECKED(0);
}

static int import_memory(uintptr_t *out, const void *handle) {
    LOCKED;
    struct ticket ticket;
    for (struct allocation *it = allocations; it; it = it->next)
        if (it->is_imported && !memcmp(it->ticket, handle, sizeof it->ticket)) return ALREADY_MAPPED;
    char *host = open_ticket(handle, &ticket);
    if (!host) return INVALID_HANDLE;
    const int status = allocate(out, ticket.bytes);
    free(allocations->host), allocations->host = host, allocations->is_imported = 1;
    return memcpy(allocations->ticket, handle, sizeof allocations->ticket), status;
}

static int finish_all(void) {
    LOCKED;
    for (struct stream *it = streams; it; it = it->next) finish(it);
    return CHECKED(0);
}

enum { RECORDED, WANTED, HAPPENED, DESTROYED };

static void *serve_event(void *handle) {
    struct event *event = handle;
    has_context = 1;
    while (*event->state == RECORDED) usleep(500);
    if (*event->state == WANTED) reach(event->mark), *event->state = HAPPENED;
    return NULL;
}

static int export_event(void *out, void *handle) {
    struct event *event = handle;
    pthread_t thread;
    if (!event->is_shared) return INVALID_VALUE;
    event->state = make_ticket(out, sizeof *event->state, &event->file);
    return CHECKED(pthread_create(&thread, NULL, serve_event, event) ?: pthread_detach(thread));
}

static int import_event(void *out, const void *handle) {
    struct ticket ticket;
    struct event *event = *(void **)out = calloc(1, sizeof *event);
    return CHECKED((event->state = open_ticket(handle, &ticket)) ? 0 : INVALID_HANDLE);
}

static int wait_for_event(void *handle) {
    struct event *event = handle;
    if (!event->state || event->file) return reach(event->mark);
    __sync_bool_compare_and_swap(event->state, RECORDED, WANTED);
    while (*event->state == WANTED) usleep(200);
    return CHECKED(*event->state == HAPPENED ? 0 : INVALID_HANDLE);
}

static int destroy_event(void *handle) {
    struct event *event = handle;
    if (event->file) *event->state = DESTROYED, close(event->file);
    return 0;
}
