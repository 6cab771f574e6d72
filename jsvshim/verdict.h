/* One reply for every job: the daemon's, or the shim's own if the daemon gives none. */
#pragma once
#include "frame.h"
#include "job.h"

void verdict_for(const struct job *job, int max_timeout_ms, struct reply *reply);
