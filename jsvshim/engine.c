#define _GNU_SOURCE
#include "engine.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "clock.h"
#include "lines.h"

enum { SPIN_TIME = 50, MAX_REST = 256, SHORTEST_SLICE_NS = 100000 };

bool engine_narrow_input(void)
{
    return fcntl(STDIN_FILENO, F_SETPIPE_SZ, 4096) > 0;
}

void engine_widen_input(size_t size)
{
    enum { LARGEST = 1 << 20 };
    size = 2 * size + 2 * 4096; /* messages can leave nearly half of each page empty */
    fcntl(STDIN_FILENO, F_SETPIPE_SZ, size < LARGEST ? (int)size : LARGEST);
}

/* If the engine keeps the CPU from one job's RESULT until its next job, we have not yet written STARTED,
 * and it sleeps. Linux lets a task with a shorter time slice preempt others. The task's share of the CPU
 * stays the same, so this needs no privilege. */
void engine_keep_up(void)
{
    static bool asked;
    struct {
        uint32_t size, policy;
        uint64_t flags;
        int32_t nice;
        uint32_t priority;
        uint64_t slice_ns, deadline, period;
    } attr = {0};
    if (!asked && syscall(SYS_sched_getattr, 0, &attr, sizeof attr, 0) == 0 && attr.policy == SCHED_OTHER) {
        attr.slice_ns = SHORTEST_SLICE_NS;
        syscall(SYS_sched_setattr, 0, &attr, 0);
    }
    asked = true;
}

static int unread(int pipe)
{
    int count = 0;
    ioctl(pipe, FIONREAD, &count);
    return count;
}

static bool several_cpus(void)
{
    static int count;
    cpu_set_t cpus;
    if (!count)
        count = sched_getaffinity(0, sizeof cpus, &cpus) == 0 ? CPU_COUNT(&cpus) : CPU_SETSIZE;
    return count > 1;
}

/* Busy-waiting for the next message saves both sides a sleep. But it helps only while the engine runs on
 * another CPU, so each consecutive miss doubles the number of reads that are done without spinning. */
static void spin(void)
{
    static int rest, resting;
    if (resting) {
        resting--;
        return;
    }
    for (int64_t until = clock_now() + SPIN_TIME; !engine_has_input(0);)
        if (clock_now() > until) {
            resting = rest;
            rest = rest >= MAX_REST ? rest : 2 * rest + 1;
            return;
        }
    rest = 0;
}

size_t engine_read(char *into, size_t size, bool imminent)
{
    if (imminent && several_cpus())
        spin();
    for (;;) {
        ssize_t count = read(STDIN_FILENO, into, size);
        if (count > 0)
            return count;
        if (count == 0 || (errno != EINTR && errno != EAGAIN))
            exit(0);
        engine_has_input(-1);
    }
}

bool engine_has_input(int wait_ms)
{
    return poll(&(struct pollfd){STDIN_FILENO, POLLIN, 0}, 1, wait_ms) > 0;
}

void engine_write(const char *data, size_t size)
{
    while (size) {
        ssize_t count = write(STDOUT_FILENO, data, size);
        if (count >= 0) {
            data += count;
            size -= count;
        } else if (errno == EINTR || errno == EAGAIN) {
            poll(&(struct pollfd){STDOUT_FILENO, POLLOUT, 0}, 1, -1);
        } else {
            exit(0);
        }
    }
}

void engine_write_text(const char *text)
{
    engine_write(text, strlen(text));
}

/* SIZE_MAX where stdout is not a pipe. */
static size_t output_capacity(void)
{
    static size_t capacity;
    if (!capacity) {
        int size = fcntl(STDOUT_FILENO, F_GETPIPE_SZ);
        capacity = size > 0 ? (size_t)size : SIZE_MAX;
    }
    return capacity;
}

bool engine_has_room(size_t size)
{
    /* A page is kept free for the request to restart. */
    return size + 4096 <= output_capacity();
}

size_t engine_write_lines(const char *lines, size_t size)
{
    size_t batch = engine_has_room(size) ? size : line_size(lines, size);
    for (size_t next; batch < size && engine_has_room(next = batch + line_size(lines + batch, size - batch));)
        batch = next;
    engine_write(lines, batch);
    return batch;
}

bool engine_has_taken_all(void)
{
    return output_capacity() == SIZE_MAX || !unread(STDOUT_FILENO);
}

bool engine_await_taken(void)
{
    /* An engine that has refused an edit reads nothing until its next job, which may be hours away. */
    for (int turn = 0; !engine_has_taken_all(); turn += turn < 1000)
        if (engine_has_input(turn < 1000 ? 1 : 1000))
            return false;
    return !engine_has_input(0);
}

void engine_request_restart(const char *why)
{
    /* The engine restarts a JSV that sends an unknown command, and shows that word to the user. */
    char text[4096];
    if (why) {
        snprintf(text, sizeof text, "LOG ERROR jsvshim: %s; restarting, which costs one job\n", why);
        engine_write_text(text);
    }
    engine_write_text("jsvshim_is_restarting__please_submit_this_job_again\n");
    for (;;)
        engine_read(text, sizeof text, false);
}
