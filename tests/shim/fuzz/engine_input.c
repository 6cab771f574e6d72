/* Both handshakes survive any input, write only whole lines, and give at most one RESULT for each START.
 *
 * Built with -Dexit=leave, in place of the files that do I/O. The first byte picks the handshake and the
 * daemon's behaviour. In the rest, 0xff ends a read and 0xfe stands for 2040 bytes. */
#include <setjmp.h>

#include "counted.h"
#include "daemon.h"
#include "engine.h"
#include "handshake.h"
#include "job.h"
#include "lines.h"
#include "settings.h"
#include "siblings.h"
#include "watchdog.h"
#include "whole_lines.h"

enum { PLAIN = 1, DOWN = 2, EDITS = 4, ACCEPT = 8, SMALL_PIPE = 16, UNPROVED = 32 };

static jmp_buf finished;
static struct buffer input;
static size_t position;
static int mode, results_allowed;

_Noreturn void leave(int status)
{
    assert(status == 0);
    longjmp(finished, 1);
}

size_t engine_read(char *into, size_t size, bool imminent)
{
    (void)imminent;
    size_t count = 0;
    while (position < input.size && input.data[position] == '\xff')
        position++;
    while (count < size && position < input.size && input.data[position] != '\xff')
        into[count++] = input.data[position++];
    if (!count)
        leave(0);
    return count;
}

/* Two ends of a read in a row are a silence. */
bool engine_has_input(int wait_ms)
{
    (void)wait_ms;
    return position < input.size && !starts_with(input.data + position, input.size - position, "\xff\xff");
}

void engine_write(const char *data, size_t size)
{
    results_allowed -= assert_whole_lines(data, size);
    assert(results_allowed >= 0 && !memchr(data, '%', size));
}

void engine_write_text(const char *text)
{
    engine_write(text, strlen(text));
}

bool engine_has_room(size_t size)
{
    return size < (mode & SMALL_PIPE ? 20 : 60000);
}

size_t engine_write_lines(const char *lines, size_t size)
{
    size_t batch = engine_has_room(size) ? size : line_size(lines, size);
    engine_write(lines, batch);
    return batch;
}

bool engine_await_taken(void)
{
    return !engine_has_input(0);
}

void engine_request_restart(const char *why)
{
    (void)why;
    leave(0);
}

const char *daemon_ask(const char *socket_path, int timeout_ms, const struct buffer *job, struct reply *reply)
{
    static struct buffer frame;
    (void)socket_path;
    frame_request(&frame, job, timeout_ms);
    assert(job->size <= JOB_MAX_SIZE && frame_length(frame.data) == frame.size - FRAME_HEAD);
    reply_clear(reply);
    reply->has_edits = mode & EDITS;
    buffer_add_text(&reply->lines, reply->has_edits ? "PARAM A x\nENV DEL X\n" : "");
    buffer_add_text(&reply->result, "RESULT STATE ACCEPT\n");
    return mode & DOWN ? "is down" : NULL;
}

const struct settings *settings_current(void)
{
    static struct settings settings = {.socket = "/100%\n", .timeout_ms = 3000};
    settings.accept_on_failure = mode & ACCEPT;
    return &settings;
}

void engine_widen_input(size_t size)
{
    assert(size);
}

void engine_keep_up(void)
{
}

bool engine_narrow_input(void)
{
    return true;
}

bool siblings_all_running(void)
{
    return !(mode & UNPROVED);
}

bool counted_read(struct job *job, struct tally *first)
{
    (void)job, (void)first;
    return false;
}

void counted_prepare(void) {}
bool siblings_matter(void) { return true; }
bool siblings_await_input(void) { return true; }
void siblings_release(void) {}
bool watchdog_start(void) { return false; }
void watchdog_idle(void) {}
void watchdog_busy(void) {}
void watchdog_dismiss(void) {}
void watchdog_await_gone(void) {}

int LLVMFuzzerTestOneInput(const char *data, size_t size)
{
    enum { FILL = 2040 };
    mode = size ? *data : 0;
    buffer_clear(&input);
    position = results_allowed = 0;
    for (size_t i = 1; i < size; i++) {
        if (data[i] == '\xfe') {
            memset(buffer_reserve(&input, FILL), 'x', FILL);
            input.size += FILL;
        } else {
            buffer_add(&input, data + i, 1);
        }
    }
    /* A read may end anywhere, even inside START. */
    for (size_t i = 1, matched = 0; i < size; i++)
        if (data[i] != '\xff') {
            matched = data[i] == "START\n"[matched] ? matched + 1 : data[i] == 'S';
            results_allowed += matched == strlen("START\n");
            matched %= strlen("START\n");
        }
    if (!setjmp(finished))
        (mode & PLAIN ? plain_serve : lockstep_serve)();
    return 0;
}
