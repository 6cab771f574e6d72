/* Reads a job exactly without ever making the engine wait. counted.c explains how. */
#pragma once
#include "copy.h"

/* Grow the input pipe and start to count the engine's writes. Call it before the engine sends the job. */
void counted_prepare(void);
/* After START and two STARTED, read both copies of the job, and give the tally of one. Returns false if the
 * message boundaries cannot be proved; the engine has then sent everything, and the pipe is empty. */
bool counted_read(struct job *job, struct tally *first);
