/* Keeps the lock-step handshake away from the moments when qmaster starts a JSV.
 *
 * To start a JSV as another user, qmaster changes its user id, which sends a signal to all its threads. A
 * thread that is waiting for room in its shim's pipe then skips a message, and its job is refused. Each
 * worker thread starts its JSV at its first job, and again after it has stopped one. So a shim may make the
 * engine wait only while every other thread has a running shim: a "sibling".
 *
 * Each shim listens on one "slot": an abstract socket, of which there are as many as qmaster has worker
 * threads. It connects to every other slot, and such a connection is a "lease". No data is ever sent.
 *
 *   - A shim uses lock-step only while it has a lease on every other slot.
 *   - A shim that is told to quit shuts down its end of each lease, and exits only when the holders have
 *     closed theirs. They do that between jobs, once their pipes are large. qmaster waits for that exit
 *     before it starts the next JSV.
 */
#define _GNU_SOURCE
#include "siblings.h"

#include <fcntl.h>
#include <poll.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "buffer.h"
#include "clock.h"
#include "settings.h"

enum {
    /* As in Open Cluster Scheduler. Son of Grid Engine has fewer, but too high a number costs only time. */
    DEFAULT_THREADS = 4,
    MAX_THREADS = 32,
    /* After this many jobs we stop expecting a missing sibling, so that no mistake keeps us slow forever. */
    MAX_JOBS_WITHOUT_ALL = 1000,
    /* qmaster kills a JSV that has not exited 5 s after QUIT. */
    MAX_LEAVING_MS = 4800,
};

static char bootstrap[4200];
static int threads; /* 0: siblings do not matter */
static int own_slot = -1, jobs_without_all;

/* What siblings_await_input() watches. A lease's place is LEASES + its slot. Unused places hold -1. */
enum { INPUT, LISTENER, LEASES };
static struct pollfd watched[LEASES + MAX_THREADS];
/* Our ends of the siblings' leases. */
static struct pollfd holders[MAX_THREADS];

static void drop(struct pollfd *socket)
{
    if (socket->fd >= 0)
        close(socket->fd);
    *socket = (struct pollfd){-1, POLLIN, 0};
}

/* Any local user can reach an abstract socket. */
static bool is_ours(int socket)
{
    struct ucred peer;
    return getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) == 0 &&
           peer.uid == geteuid();
}

/* Listen on a slot, or connect to it. Returns the socket or -1. */
static int open_slot(int slot, bool to_listen)
{
    /* One qmaster's shims share its session and its cell. */
    struct sockaddr_un name = {.sun_family = AF_UNIX};
    snprintf(name.sun_path + 1, sizeof name.sun_path - 1, "jsvshim/%d/%d/%.70s", (int)getsid(0), slot,
             bootstrap);
    struct sockaddr *address = (struct sockaddr *)&name;
    socklen_t size = offsetof(struct sockaddr_un, sun_path) + 1 + strlen(name.sun_path + 1);
    int end = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0);
    if (end < 0 || (to_listen ? bind(end, address, size) == 0 && listen(end, SOMAXCONN) == 0
                              : connect(end, address, size) == 0 && is_ours(end)))
        return end;
    close(end);
    return -1;
}

/* Wait for a holder to close its lease, and forget all that have. Returns how many holders remain. */
static int drop_closed_holders(int wait_ms)
{
    int remaining = 0;
    poll(holders, MAX_THREADS, wait_ms);
    for (int i = 0; i < MAX_THREADS; i++) {
        if (holders[i].revents)
            drop(&holders[i]);
        remaining += holders[i].fd >= 0;
    }
    return remaining;
}

static void accept_holders(void)
{
    for (int end; (end = accept(watched[LISTENER].fd, NULL, NULL)) >= 0;) {
        if (!is_ours(end) || drop_closed_holders(0) == MAX_THREADS) {
            close(end);
            continue;
        }
        struct pollfd *place = holders;
        while (place->fd >= 0)
            place++;
        place->fd = end;
    }
}

static void leave(void)
{
    for (int slot = 0; slot < threads; slot++)
        drop(&watched[LEASES + slot]);
    shutdown(watched[LISTENER].fd, SHUT_RDWR); /* refuses new leases */
    accept_holders();
    for (int i = 0; i < MAX_THREADS; i++)
        shutdown(holders[i].fd, SHUT_WR);
    /* A sibling's job takes timeout_ms at most, and a little more for the handshake. */
    int wait_ms = settings_current()->timeout_ms + 300;
    int64_t deadline = clock_now() + (wait_ms < MAX_LEAVING_MS ? wait_ms : MAX_LEAVING_MS) * MILLISECOND;
    for (int64_t left = 0; left >= 0 && drop_closed_holders(left / MILLISECOND + (left > 0));)
        left = deadline - clock_now();
}

/* The number of qmaster's worker threads, or 0 if the cell's bootstrap file cannot be read. */
static int read_thread_count(void)
{
    static const char key[] = "worker_threads";
    const char *root = getenv("SGE_ROOT"), *cell = getenv("SGE_CELL");
    snprintf(bootstrap, sizeof bootstrap, "%s/%s/common/bootstrap", root ? root : "",
             cell && *cell ? cell : "default");
    int file = root ? open(bootstrap, O_RDONLY) : -1;
    if (file < 0)
        return 0;
    char text[16 << 10] = "\n";
    ssize_t size = read(file, text + 1, sizeof text - 2);
    close(file);
    int count = 0;
    for (const char *line = text; size > 0 && (line = strchr(line, '\n'));) {
        line += strspn(line, "\n \t");
        if (starts_with(line, strlen(line), key))
            count = atoi(line + strlen(key));
    }
    return count <= 0 ? DEFAULT_THREADS : count < MAX_THREADS ? count : MAX_THREADS;
}

bool siblings_matter(void)
{
    static bool known;
    if (known)
        return threads;
    known = true;
    /* The engine changed its user id to start us if its pipe belongs to another user. qsub never does. */
    struct stat input;
    if (fstat(STDIN_FILENO, &input) != 0 || input.st_uid == geteuid() || !(threads = read_thread_count()))
        return false;
    watched[INPUT] = (struct pollfd){STDIN_FILENO, POLLIN, 0};
    watched[LISTENER] = (struct pollfd){-1, POLLIN, 0};
    for (int i = 0; i < MAX_THREADS; i++)
        watched[LEASES + i] = holders[i] = watched[LISTENER];
    atexit(leave);
    return true;
}

bool siblings_all_running(void)
{
    if (!siblings_matter())
        return true;
    for (int slot = 0; own_slot < 0 && slot < threads; slot++)
        if ((watched[LISTENER].fd = open_slot(slot, true)) >= 0)
            own_slot = slot;
    int missing = 0;
    for (int slot = 0; slot < threads; slot++) {
        struct pollfd *lease = &watched[LEASES + slot];
        if (slot != own_slot && lease->fd < 0)
            missing += (lease->fd = open_slot(slot, false)) < 0;
    }
    if (!missing || jobs_without_all == MAX_JOBS_WITHOUT_ALL)
        return true;
    jobs_without_all++;
    return false;
}

bool siblings_await_input(void)
{
    while (threads) {
        if (poll(watched, LEASES + threads, -1) <= 0)
            continue;
        if (watched[LISTENER].revents)
            accept_holders();
        for (int slot = 0; slot < threads; slot++)
            if (watched[LEASES + slot].revents)
                return false;
        if (watched[INPUT].revents)
            break;
    }
    return true;
}

void siblings_release(void)
{
    for (int slot = 0; slot < threads; slot++)
        if (watched[LEASES + slot].revents)
            drop(&watched[LEASES + slot]);
    jobs_without_all = 0;
}

void siblings_forget(void)
{
    for (int i = 0; threads && i < MAX_THREADS; i++) {
        drop(&watched[LEASES + i]);
        drop(&holders[i]);
    }
    if (own_slot >= 0)
        drop(&watched[LISTENER]);
    own_slot = -1;
}
