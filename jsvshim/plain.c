/* The plain handshake: answer START, split the input at newlines, answer BEGIN.
 *
 * A line inside a user's argument looks like any other, so this relies on what the engine never does: send
 * an unknown line, repeat a name, or send anything while it waits for an answer.
 */
#include <stdlib.h>
#include <string.h>

#include "engine.h"
#include "handshake.h"
#include "settings.h"
#include "verdict.h"

/* BEGIN counts only if silence follows. The engine sleeps 10 ms after the real one, so this costs no time. */
enum { SILENCE_MS = 5, READ_SIZE = 64 << 10 };

static struct job job;
static struct reply reply;
static struct buffer input;
static size_t taken;  /* how much of `input` has been handed out */
static bool scripted; /* the input arrives before our answers, so it is a recording and not an engine */

struct line {
    const char *data;
    size_t size;
    bool cut; /* the engine dropped its newline */
};

static bool opens_message(const char *data, size_t size)
{
    return starts_with(data, size, "PARAM ") || starts_with(data, size, "ENV ADD ");
}

/* The next line, valid until the next call. A line too long for any job loses part of its middle. */
static struct line read_line(void)
{
    size_t searched = 0;
    const char *newline;
    buffer_reserve(&input, 0);
    while (!(newline = memchr(input.data + taken + searched, '\n', input.size - taken - searched))) {
        input.size -= taken;
        if (taken)
            memmove(input.data, input.data + taken, input.size);
        taken = 0;
        if (input.size > JOB_MAX_SIZE)
            input.size = JOB_MAX_SIZE + 1;
        if (!input.size)
            buffer_clear(&input);
        searched = input.size;
        size_t count = engine_read(buffer_reserve(&input, READ_SIZE), READ_SIZE, false);
        input.size += count;
    }
    struct line line = {input.data + taken, newline - (input.data + taken), false};
    if (line.size > CUT_MESSAGE_SIZE) {
        const char *tail = line.data + CUT_MESSAGE_SIZE;
        if (opens_message(tail, newline - tail) || equals(tail, newline - tail, "BEGIN"))
            line = (struct line){line.data, CUT_MESSAGE_SIZE, true};
    }
    taken += line.size + !line.cut;
    return line;
}

static bool more_follows(int wait_ms)
{
    return taken < input.size || engine_has_input(wait_ms);
}

static void await_start(void)
{
    /* Stray lines are the rest of a job that was answered at a false BEGIN, and may hold a false START or
     * QUIT. The real ones come after the engine has read that answer, and nothing follows them. */
    for (bool astray = false;; astray = true) {
        struct line line = read_line();
        if (equals(line.data, line.size, "QUIT") && (scripted || !astray))
            exit(0);
        if (equals(line.data, line.size, "START") &&
            (scripted || !astray || (taken == input.size && engine_await_taken())))
            return;
    }
}

static void refuse_line_break(void)
{
    job_refuse_value(&job, "contains a line break, which this cluster cannot verify. "
                           "Put multi-line text in a script or a file.");
}

/* Read up to a BEGIN that may be the real one. */
static void read_job(void)
{
    for (bool after_cut = false;;) {
        struct line line = read_line();
        if (equals(line.data, line.size, "BEGIN") && (scripted || !more_follows(SILENCE_MS)))
            return;
        bool variable = starts_with(line.data, line.size, "ENV ADD ");
        if (after_cut && !variable)
            job_refuse_cut_value(&job);
        after_cut = line.cut;
        if (!opens_message(line.data, line.size)) {
            refuse_line_break();
            continue;
        }
        job_start_message(&job);
        job_extend(&job, line.data, line.size);
        if (line.cut && !variable)
            job_refuse_cut_value(&job);
    }
}

static void await_taken(void)
{
    if (!engine_await_taken())
        engine_request_restart(job.from_client ? NULL : "Grid Engine refused an edit to the previous job");
}

static void answer(void)
{
    /* An engine that refuses an edit stops reading, and would hand a waiting RESULT to the next job. So
     * RESULT waits until it has read a harmless line after the edits. That needs two such lines, as the
     * engine looks one line ahead before it acts. */
    struct buffer *lines = &reply.lines;
    if (!scripted && (reply.has_edits || !engine_has_room(lines->size + reply.result.size))) {
        buffer_add_text(lines, HARMLESS_LINE);
        for (size_t sent = 0; sent < lines->size; await_taken())
            sent += engine_write_lines(lines->data + sent, lines->size - sent);
        engine_write_text(HARMLESS_LINE);
        await_taken();
        buffer_clear(lines);
    }
    buffer_add(lines, reply.result.data, reply.result.size);
    engine_write(lines->data, lines->size);
}

void plain_serve(void)
{
    taken = input.size = 0;
    scripted = false;
    await_start();
    for (scripted = more_follows(0);; await_start()) {
        engine_write_text("SEND ENV\nSTARTED\n");
        job_clear(&job);
        for (;; refuse_line_break()) {
            read_job();
            job_refuse_repeated_names(&job);
            verdict_for(&job, PLAIN_MAX_TIMEOUT_MS, &reply);
            if (scripted || !more_follows(0))
                break;
        }
        answer();
    }
}
