#include "copy.h"

#include <string.h>

/* Where pages are larger, the engine's stdio still splits a message at multiples of this. */
enum { PAGE = 4096 };

static const char last_message[] = "BEGIN\n";

void tally_add(struct tally *tally, const char *data, size_t size)
{
    uint64_t sum = tally->sum;
    for (size_t i = 0; i < size; i++)
        sum = (sum + (unsigned char)data[i] + 1) * 0x9e3779b97f4a7c15u;
    *tally = (struct tally){tally->size + size, sum};
}

static bool add(struct copy *copy, const char *data, size_t size)
{
    bool variable = starts_with(data, size, "ENV ADD ");
    bool opens = variable || starts_with(data, size, "PARAM ");
    if (copy->place == AFTER_FULL_LINE && !opens) {
        job_extend(copy->job, "\n", 1);
    } else if (copy->place != INSIDE) {
        if (!opens)
            return false;
        /* A variable's value contains no raw newline, and only variables come after it. */
        if (copy->place == AFTER_FULL_LINE && !(copy->in_variable && variable))
            job_refuse_value(copy->job,
                             "has a length at which its end looks the same as a line break inside it, "
                             "so it cannot be verified. Adding one character at its start fixes this.");
        job_start_message(copy->job);
        copy->in_variable = variable;
        copy->message_size = 0;
    }
    bool ends_line = data[size - 1] == '\n';
    job_extend(copy->job, data, size - ends_line);
    copy->message_size += size;

    if (copy->message_size % PAGE == 0) {
        copy->place = ends_line ? AFTER_FULL_LINE : INSIDE;
        return true;
    }
    copy->place = BETWEEN;
    if (!ends_line && !copy->in_variable)
        job_refuse_cut_value(copy->job);
    return ends_line || copy->message_size % PAGE == CUT_MESSAGE_SIZE % PAGE;
}

enum copy_state copy_take(struct copy *copy, const char *data, size_t size)
{
    bool first = equals(data, size, FIRST_MESSAGE);
    if (copy->holds_begin && first)
        return COPY_WHOLE;
    if (!copy->tally.size && !first)
        return COPY_BROKEN;
    if (copy->holds_begin && !add(copy, last_message, strlen(last_message)))
        return COPY_BROKEN;
    tally_add(&copy->tally, data, size);
    copy->holds_begin = copy->place != INSIDE && equals(data, size, last_message);
    return copy->holds_begin || add(copy, data, size) ? COPY_GOES_ON : COPY_BROKEN;
}
