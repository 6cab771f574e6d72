/* The lock-step handshake.
 *
 * The engine sleeps for 10 ms whenever it finds no line to read. But when our input pipe is full it waits in
 * poll(), which ends as soon as we read, and it answers every STARTED with a whole copy of the job. So we
 * make sure that it always has a line to read or a copy to write, and it never sleeps. To "hold" the engine
 * is to leave the pipe full, so that it waits in the middle of a copy.
 *
 *   copy 1   is the job, one message a read;
 *   copy 2   holds the engine while the daemon decides, and proves that copy 1 was whole;
 *   copy 3   proves that the engine accepted every edit, and holds it until RESULT is written.
 *
 * Invariant: RESULT is written only while the engine is held inside a copy of that same job, and from then
 * on the engine never waits. A signal would end such a wait, and if BEGIN is lost so, the engine drops the
 * job and leaves its RESULT for the next one.
 *
 * While qmaster may still send such a signal (siblings.c), the engine is not held at all. The lines that we
 * write are the same, but the pipe is large, and counted.c reads copies 1 and 2.
 */
#include <stdlib.h>
#include <string.h>

#include "clock.h"
#include "copy.h"
#include "counted.h"
#include "engine.h"
#include "handshake.h"
#include "settings.h"
#include "siblings.h"
#include "verdict.h"
#include "watchdog.h"

/* After 5 s without room in the pipe, or at a signal, the engine skips a message without telling us. */
enum { MAX_PAUSE = 4900 * MILLISECOND };

static const char opening[] = "SEND ENV\nSTARTED\nSTARTED\n";

static struct job job;
static struct reply reply;
static char input[64 << 10];
static int64_t last_step;

static _Noreturn void give_up(const char *why)
{
    engine_request_restart(job.from_client ? NULL : why);
}

static void check_pace(void)
{
    int64_t now = clock_now();
    if (now - last_step > MAX_PAUSE)
        give_up("was paused for so long during a job that Grid Engine may have skipped part of the job");
    last_step = now;
}

static void narrow(void)
{
    if (!engine_narrow_input())
        give_up("Grid Engine sent more than a copy of the job (if this repeats, set handshake = plain)");
}

/* Read a message that is known in advance. */
static void expect(const char *message, bool imminent, const char *otherwise)
{
    size_t size = engine_read(input, strlen(message), imminent);
    if (equals(input, size, "QUIT\n"))
        exit(0);
    if (!equals(input, size, message))
        give_up(otherwise);
}

static struct tally read_job(void)
{
    struct copy copy = {.job = &job};
    for (;;) {
        enum copy_state state = copy_take(&copy, input, engine_read(input, sizeof input, true));
        if (state == COPY_BROKEN)
            give_up("Grid Engine sent something unexpected (if this repeats, set handshake = plain)");
        check_pace();
        if (job.from_client)
            watchdog_dismiss();
        if (state == COPY_WHOLE)
            return copy.tally;
    }
}

/* Read the rest of a copy whose first message has been read, and nothing after it. */
static void drain(struct tally first)
{
    struct tally tally = {0};
    tally_add(&tally, FIRST_MESSAGE, strlen(FIRST_MESSAGE));
    while (tally.size < first.size) {
        uint64_t left = first.size - tally.size;
        tally_add(&tally, input, engine_read(input, left < sizeof input ? left : sizeof input, true));
    }
    if (tally.sum != first.sum)
        give_up("two copies of one job differed (if this repeats, set handshake = plain)");
}

/* Send the reply's edits and log lines, and return once the engine has begun the third copy. */
static void send_lines(struct tally first, bool held)
{
    static const char refused[] = "Grid Engine refused an edit to the previous job";
    struct buffer *lines = &reply.lines;
    buffer_add_text(lines, "STARTED\n");
    check_pace();
    size_t sent = engine_write_lines(lines->data, lines->size);
    if (held)
        drain(first);
    while (sent < lines->size) {
        if (!engine_await_taken())
            give_up(refused);
        sent += engine_write_lines(lines->data + sent, lines->size - sent);
    }
    buffer_clear(lines);
    last_step = clock_now();
    expect(FIRST_MESSAGE, true, refused);
}

/* `held` says that the engine is inside the second copy. Otherwise that copy has been read already. */
static void answer(struct tally first, bool held)
{
    /* A client JSV has no next job that its RESULT could go to. */
    if (!job.from_client || !held || reply.has_edits ||
        !engine_has_room(reply.lines.size + reply.result.size))
        send_lines(first, held);
    buffer_add(&reply.lines, reply.result.data, reply.result.size);
    watchdog_await_gone();
    check_pace();
    engine_write(reply.lines.data, reply.lines.size);
    engine_widen_input(first.size);
    drain(first);
    narrow();
}

/* Wait for START. Returns whether the engine will be held during this job. */
static bool await_job(void)
{
    /* A process that replaces a dead one finds the opening written, and perhaps a job in a large pipe. */
    bool replacement = watchdog_start();
    bool held = siblings_all_running() && !(replacement && siblings_matter());
    if (!held)
        counted_prepare();
    if (!replacement)
        engine_write_text(opening);
    watchdog_idle();
    while (!siblings_await_input()) {
        if (held)
            counted_prepare();
        held = false;
        siblings_release();
    }
    expect("START\n", false, "Grid Engine sent something other than START");
    watchdog_busy();
    return held;
}

void lockstep_serve(void)
{
    for (;;) {
        bool held = await_job();
        struct tally first;
        job_clear(&job);
        if (!held && !counted_read(&job, &first)) {
            /* Only lock-step can read this job exactly, so it has to take the risk of a signal. */
            held = true;
            job_clear(&job);
            narrow();
            engine_write_text(opening);
        }
        last_step = clock_now();
        if (held)
            first = read_job();
        if (!job.from_client)
            engine_keep_up();
        verdict_for(&job, LOCKSTEP_MAX_TIMEOUT_MS, &reply);
        answer(first, held);
    }
}
