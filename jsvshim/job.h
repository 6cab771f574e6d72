/* One job as the daemon gets it: the engine's messages, without final newlines, joined by NUL bytes. */
#pragma once
#include "buffer.h"

enum {
    JOB_MAX_SIZE = 8 << 20,
    /* The engine cuts messages of 8192 and 8193 bytes to this size, which drops their newline. */
    CUT_MESSAGE_SIZE = 8191,
};

struct job {
    struct buffer text;
    size_t messages;
    size_t last_start; /* where the newest message starts in `text` */
    bool from_client;  /* a client JSV's job, not qmaster's */
    char refusal[400]; /* why the job is refused whatever the policy says; empty if it is not */
};

void job_clear(struct job *job);
void job_start_message(struct job *job);
/* Add to the newest message. Once the job is refused, nothing more is kept. */
void job_extend(struct job *job, const char *data, size_t size);
/* Refuse the job for this reason, unless it is refused already. */
void job_refuse(struct job *job, const char *reason);
/* The same, but the reason is put after the name of the newest message's value. */
void job_refuse_value(struct job *job, const char *reason);
void job_refuse_cut_value(struct job *job);
void job_refuse_repeated_names(struct job *job);
