/* Assembles one copy of a job from the reads of a one-page pipe. No I/O.
 *
 * A read never spans two messages, and a message is split only after a full page. */
#pragma once
#include <stdint.h>

#include "job.h"

#define FIRST_MESSAGE "PARAM VERSION 1.0\n"

/* The size and checksum of the bytes that the engine sent: the same for every copy of a job. */
struct tally {
    uint64_t size, sum;
};

struct copy {
    struct job *job;
    struct tally tally;
    enum { BETWEEN, INSIDE, AFTER_FULL_LINE } place;
    size_t message_size;
    bool in_variable;
    bool holds_begin; /* the last read was BEGIN; the next read shows if it was the end or a user's text */
};

enum copy_state { COPY_GOES_ON, COPY_WHOLE, COPY_BROKEN };

void tally_add(struct tally *tally, const char *data, size_t size);
/* Take the next read. COPY_WHOLE means that it was the FIRST_MESSAGE of the following copy. */
enum copy_state copy_take(struct copy *copy, const char *data, size_t size);
