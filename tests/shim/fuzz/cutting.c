/* The counted read proves a job only if it has read it exactly, and does prove one with no line break.
 *
 * The input is as for messages.c. Two copies go through a real pipe, so the pages are the kernel's own. A
 * first byte that is odd stands for a signal left over from before the count began. */
#include "counted.c"

#include <assert.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>

#include "values.h"

enum { MAX_MESSAGES = 12 };

static int input, sluice[2];
static struct job job;
static struct buffer expected, message;
static bool has_line_break;

size_t engine_read(char *into, size_t size, bool imminent) { abort(); }
void engine_widen_input(size_t size) { abort(); }
bool engine_has_taken_all(void) { abort(); }
void engine_write_text(const char *text) { abort(); }

bool engine_has_input(int wait_ms)
{
    int size;
    return ioctl(STDIN_FILENO, FIONREAD, &size) == 0 && size > 0;
}

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
    int ends[2];
    assert(pipe(ends) == 0 && dup2(ends[0], STDIN_FILENO) == 0 && fcntl(ends[1], F_SETPIPE_SZ, CAPACITY) > 0);
    assert(pipe(sluice) == 0 && fcntl(sluice[1], F_SETPIPE_SZ, PAGE) > 0);
    input = ends[1];
    return 0;
}

/* As the engine's stdio does: one page, then all further whole pages, then the rest. */
static void send_message(const char *data, size_t size)
{
    for (size_t at = 0, part; at < size; at += part, writes++) {
        part = size - at < PAGE ? size - at : at ? (size - at) / PAGE * PAGE : PAGE;
        assert(write(input, data + at, part) == (ssize_t)part);
    }
}

static void send_value(const char *value, size_t size, bool variable)
{
    make_message(&message, value, size, variable);
    has_line_break |= memchr(message.data, '\n', message.size) != NULL;
    buffer_add(&expected, "", 1);
    buffer_add(&expected, message.data, message.size);
    buffer_add_text(&message, "\n");
    send_message(message.data, message.size);
}

/* Returns the size of the longest message. */
static size_t send_copy(const char *data, size_t size)
{
    size_t longest = 0;
    bool variable = false;
    buffer_clear(&expected);
    buffer_add_text(&expected, "PARAM VERSION 1.0");
    send_message(FIRST_MESSAGE, strlen(FIRST_MESSAGE));
    for (size_t at = 0, length, count = 0; at < size && count < MAX_MESSAGES; at += length + 1, count++) {
        length = strnlen(data + at, size - at);
        variable |= data[at] == 'E';
        send_value(data + at, length, variable);
        longest = message.size > longest ? message.size : longest;
    }
    send_message("BEGIN\n", strlen("BEGIN\n"));
    return longest;
}

int LLVMFuzzerTestOneInput(const char *data, size_t size)
{
    job_clear(&job);
    has_line_break = false;
    writes = size && data[0] & 1;
    send_copy(data, size);
    size_t longest = send_copy(data, size);

    struct reading reading = {.first.job = &job, .room = CAPACITY / 2 - 2 * PAGE};
    while (engine_has_input(0))
        take_page(&reading, sluice);
    if (!proved(&reading))
        assert(has_line_break || longest > PAGE);
    else if (*job.refusal)
        assert(longest >= PAGE);
    else
        assert(job.text.size == expected.size && memcmp(job.text.data, expected.data, expected.size) == 0);
    return 0;
}
