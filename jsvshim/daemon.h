/* The connection to jsvd. */
#pragma once
#include "frame.h"

/* Get the daemon's reply to one job in time. Returns NULL, or the failure as text to put after "jsvd". */
const char *daemon_ask(const char *socket_path, int timeout_ms, const struct buffer *job,
                       struct reply *reply);
