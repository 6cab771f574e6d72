/* The connection to jsvd. */
#pragma once
#include "frame.h"

/* Get the daemon's reply to one job within the time. Returns NULL, or words that read on from "jsvd". */
const char *daemon_ask(const char *socket_path, int timeout_ms, const struct buffer *job,
                       struct reply *reply);
