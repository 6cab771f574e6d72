/* The lock-step handshake's input: a message a read, and the rest of a job's last copy in one piece. */
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* As engine_read, but it returns 0 if the pipe is not as we left it. */
size_t intake_read(char *into, size_t size, bool imminent);
/* With the engine held and `left` bytes of its copy unread, try to set a fence at their end. */
bool intake_fence(uint64_t left);
/* Let the engine write those bytes without a wait. Without a fence, nothing stops it after them: the caller
 * must narrow the pipe again before it asks for another copy. */
void intake_release(uint64_t left);
/* Whether another process could take over the pipe as it is. */
bool intake_is_plain(void);
