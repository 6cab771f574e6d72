/* Any messages, cut into pages as the pipe cuts them, are read exactly or refused.
 *
 * The input is the values, separated by NUL bytes. Those from the first that starts with E are variables. */
#include <assert.h>
#include <string.h>

#include "copy.h"
#include "values.h"

enum { PAGE = 4096 };

static struct job job;
static struct copy copy;
static struct buffer expected, message;
static bool doubtful;

static void send_message(const char *data, size_t size)
{
    for (size_t at = 0; at < size; at += PAGE)
        assert(copy_take(&copy, data + at, size - at < PAGE ? size - at : PAGE) == COPY_GOES_ON);
}

static void send_value(const char *value, size_t size, bool variable)
{
    make_message(&message, value, size, variable);
    buffer_add(&expected, "", 1);
    buffer_add(&expected, message.data, message.size);
    buffer_add_text(&message, "\n");
    for (size_t end = PAGE; end <= message.size; end += PAGE)
        doubtful |= !variable && message.data[end - 1] == '\n';
    send_message(message.data, message.size);
}

int LLVMFuzzerTestOneInput(const char *data, size_t size)
{
    job_clear(&job);
    copy = (struct copy){.job = &job};
    doubtful = false;
    buffer_clear(&expected);
    buffer_add_text(&expected, "PARAM VERSION 1.0");
    send_message(FIRST_MESSAGE, strlen(FIRST_MESSAGE));
    bool variable = false;
    for (size_t at = 0, length; at < size; at += length + 1) {
        length = strnlen(data + at, size - at);
        variable |= data[at] == 'E';
        send_value(data + at, length, variable);
    }
    send_message("BEGIN\n", strlen("BEGIN\n"));
    assert(copy_take(&copy, FIRST_MESSAGE, strlen(FIRST_MESSAGE)) == COPY_WHOLE);
    if (*job.refusal)
        assert(doubtful || expected.size > JOB_MAX_SIZE);
    else
        assert(job.text.size == expected.size && memcmp(job.text.data, expected.data, expected.size) == 0);
    return 0;
}
