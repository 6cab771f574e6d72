/* The frames that shim and daemon exchange: a 4-byte big-endian length, then msgpack. No I/O. */
#pragma once
#include "buffer.h"

enum { FRAME_HEAD = 4, FRAME_MAX_REPLY = 32 << 20 };

/* What the engine is told about one job. Every line in it is whole and safe. */
struct reply {
    struct buffer lines;  /* PARAM, ENV and LOG lines */
    struct buffer result; /* the RESULT line */
    bool has_edits;       /* whether `lines` contains any that the engine might refuse */
};

void reply_clear(struct reply *reply);
/* Fill `frame` with [1, "job", JOB, TIMEOUT_MS]. */
void frame_request(struct buffer *frame, const struct buffer *job, int timeout_ms);
/* The length that a frame's first FRAME_HEAD bytes announce. */
size_t frame_length(const char *head);
/* Fill `reply` from the body [1, LINES, RESULT, ...]. Returns NULL, or what is wrong with it. */
const char *frame_reply(struct reply *reply, const char *body, size_t size);
