// A card's links, each a file that holds a speed in MB/s and perhaps a fault:
//   from_host, to_host    50 GB/s without the file
//   to_N                  to the card in folder N. A copy without the file takes 10 µs
//   switch ID MB/S        cards with the same ID share this speed to and from the host
// A copy between cards without peer access takes ten times as long. The faults strike large copies:
//   corrupts              one bit of each is wrong
//   zeros, stale          each delivers zeros, or nothing
//   hangs, faults         none ends, or the device is lost in the first
//   refuses               the runtime does not take it
enum { LARGE_COPY = 1 << 16 };

struct link {
    double milliseconds;
    enum { SOUND, CORRUPTS, ZEROS, STALE, HANGS, FAULTS, REFUSES } fault;
};

static char connected[MOST][MOST];

static int can_reach(int device, int peer) {
    return device != peer && !exists(&devices[device], "no_peers") && !exists(&devices[peer], "no_peers");
}

// `usual` is its time in milliseconds if it has no file.
static struct link read_link(const place *at, const char *key, size_t bytes, double usual) {
    static const char *const faults[] = {"", "corrupts", "zeros", "stale", "hangs", "faults", "refuses"};
    char value[VALUE_BYTES], *rest;
    if (file_text(at, key, value, sizeof value, 1)) return (struct link){usual};
    struct link link = {bytes / strtod(value, &rest) / 1e3};
    for (int i = CORRUPTS; i <= REFUSES; i++)
        if (strstr(rest, faults[i])) link.fault = i;
    return link;
}

// Another card is using the switch too if it has copied since this one's last copy but one.
static struct link host_link(int is_upload, size_t bytes) {
    static unsigned long copies, latest[MOST][2];
    if (bytes < LARGE_COPY) return (struct link){0};
    struct link link = read_link(&card, is_upload ? "from_host" : "to_host", bytes, bytes / 50e6);
    long long own[2], theirs[2];
    const unsigned long since = latest[current][1];
    latest[current][1] = latest[current][0], latest[current][0] = ++copies;
    if (!since || !exists(&card, "switch") || numbers(&card, "switch", own, 2)) return link;
    int sharers = 0;
    for (int i = 0; i < MOST; i++) sharers += latest[i][0] > since && !numbers(&devices[i], "switch", theirs, 2) && theirs[0] == own[0];
    const double shared = sharers * bytes / (1e3 * own[1]);
    return link.milliseconds = shared > link.milliseconds ? shared : link.milliseconds, link;
}

static struct link peer_link(int from, int to, size_t bytes) {
    char key[VALUE_BYTES];
    snprintf(key, sizeof key, "to_%d", atoi(strchr(devices[to].path, '/') + 1));
    struct link link = read_link(&devices[from], key, bytes, 0.01);
    return link.milliseconds *= connected[from][to] && connected[to][from] ? 1 : 10, link;
}

static void carry(struct link link, char *to, const void *from, size_t bytes) {
    if (link.fault == FAULTS) fault = LAUNCH_FAILED;
    if (link.fault == ZEROS) memset(to, 0, bytes);
    if (link.fault <= CORRUPTS) memcpy(to, from, bytes);
    if (link.fault == CORRUPTS) to[bytes / 2] ^= 0x10;
}
