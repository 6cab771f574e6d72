/* The counted read: how a job is read while a signal could interrupt the engine (see siblings.c).
 *
 * The input pipe is large, so the engine never waits. But then messages run together, and a line inside an
 * argument looks like a new message. So we count the engine's writes: with O_ASYNC and a real-time signal,
 * Linux queues one signal for each write to the pipe.
 *
 * A write can begin in only two kinds of place: at the start of one of the pipe's pages, or at a line that
 * looks like a message. We cut the input into "pieces" at all of these. If there were as many writes as
 * pieces, then every piece is one write. The pieces are then exactly the reads that a one-page pipe would
 * have given, and copy.c assembles them in the same way. A line that only imitates a message makes more
 * pieces than writes, and so does a signal that was lost. Then nothing is proved, and the caller asks for the
 * job again.
 *
 * The count must never be too high, or an imitation could hide behind it:
 *
 *   - A write that has to wait for room sends extra signals. So we prove nothing about a job that is large
 *     enough to fill the pipe.
 *   - A signal follows its data, so one may be left over from the write before we began to count. But we
 *     read two copies, so an imitation makes two extra pieces.
 */
#define _GNU_SOURCE
#include "counted.h"

#include <fcntl.h>
#include <signal.h>
#include <unistd.h>

#include "engine.h"
#include "lines.h"

enum { PAGE = 4096, CAPACITY = 1 << 20 };

struct reading {
    struct copy first;
    enum copy_state state;
    struct tally second;
    long pieces;
    int64_t room; /* how many more bytes certainly fit in the pipe; negative once nothing can be proved */
};

static sigset_t write_signal;
static long writes; /* since START */

static long take_signals(void)
{
    long count = 0;
    while (sigtimedwait(&write_signal, NULL, &(struct timespec){0}) > 0)
        count++;
    return count;
}

static void signal_writes(bool on)
{
    int flags = fcntl(STDIN_FILENO, F_GETFL);
    fcntl(STDIN_FILENO, F_SETFL, on ? flags | O_ASYNC : flags & ~O_ASYNC);
}

void counted_prepare(void)
{
    sigemptyset(&write_signal);
    sigaddset(&write_signal, SIGRTMIN);
    sigprocmask(SIG_BLOCK, &write_signal, NULL);
    signal(SIGIO, SIG_IGN); /* sent instead when the queue of signals is full */
    fcntl(STDIN_FILENO, F_SETSIG, SIGRTMIN);
    fcntl(STDIN_FILENO, F_SETOWN, getpid());
    take_signals();
    signal_writes(true);
    /* START is not part of the job. Discount its signal, whether that is still to come or not. */
    writes = -1;
    if (engine_has_input(0)) {
        take_signals();
        writes = 0;
    }
    engine_widen_input(CAPACITY);
}

static bool opens_message(const char *data, size_t size)
{
    return starts_with(data, size, "PARAM ") || starts_with(data, size, "ENV ADD ") ||
           starts_with(data, size, "BEGIN\n");
}

static void take_piece(struct reading *reading, const char *data, size_t size)
{
    reading->pieces++;
    if (reading->state == COPY_GOES_ON)
        reading->state = copy_take(&reading->first, data, size);
    if (reading->state == COPY_WHOLE)
        tally_add(&reading->second, data, size);
}

/* Read the pipe's oldest page, by moving it to `sluice`, a pipe with room for only one. */
static void take_page(struct reading *reading, const int sluice[2])
{
    static char page[64 << 10];
    ssize_t size = splice(STDIN_FILENO, NULL, sluice[1], NULL, sizeof page, SPLICE_F_NONBLOCK);
    if (size <= 0 || read(sluice[0], page, size) != size) {
        reading->room = -1;
        engine_read(page, sizeof page, false);
        return;
    }
    /* Where the system's pages are larger, the parts of a long message can share one. */
    reading->room = size > PAGE ? -1 : reading->room - size;
    for (size_t start = 0, end = 0; reading->room >= 0 && end < (size_t)size; start = end) {
        do
            end += line_size(page + end, size - end);
        while (end < (size_t)size && !opens_message(page + end, size - end));
        take_piece(reading, page + start, end - start);
    }
}

static bool proved(const struct reading *reading)
{
    return reading->room >= 0 && reading->state == COPY_WHOLE && writes >= reading->pieces &&
           reading->second.size == reading->first.tally.size &&
           reading->second.sum == reading->first.tally.sum;
}

bool counted_read(struct job *job, struct tally *first)
{
    /* Messages can leave nearly half of each page empty. */
    struct reading reading = {.first.job = job, .room = fcntl(STDIN_FILENO, F_GETPIPE_SZ) / 2 - 2 * PAGE};
    int sluice[2] = {-1, -1};
    if (pipe(sluice) != 0 || fcntl(sluice[1], F_SETPIPE_SZ, PAGE) < 0)
        reading.room = -1;

    /* Without a proof, the input cannot show where it ends. But the engine has sent both copies once it has
     * read two more lines, one after the other. (It looks one line ahead before it acts.) */
    for (int harmless_lines = 0, turn = 0;; turn += turn < 1000) {
        bool taken = engine_has_taken_all();
        /* Signals are counted before the data is read, so every counted write is among the pieces. */
        writes += take_signals();
        while (engine_has_input(0))
            take_page(&reading, sluice);
        if (proved(&reading) || (taken && harmless_lines++ == 2))
            break;
        if (taken)
            engine_write_text(HARMLESS_LINE);
        engine_has_input(turn < 1000 ? 1 : 100);
    }
    signal_writes(false);
    close(sluice[0]);
    close(sluice[1]);
    *first = reading.first.tally;
    return proved(&reading);
}
