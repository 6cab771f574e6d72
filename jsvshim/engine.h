/* The two pipes to Grid Engine: stdin and stdout. The process exits when the engine closes either. */
#pragma once
#include <stdbool.h>
#include <stddef.h>

/* A line that the engine can be sent at any point of a job, and that changes nothing. */
#define HARMLESS_LINE "SEND ENV\n"

/* Shrink stdin to one page, so that the engine waits for each message to be read. */
bool engine_narrow_input(void);
/* Let the engine write this many bytes without waiting, as far as the system allows. */
void engine_widen_input(size_t size);
/* Ask to run as soon as the engine wakes us, even on its CPU. Before Linux 6.12 this does nothing. */
void engine_keep_up(void);
/* Read at least one byte. `imminent` says that the engine is in the middle of a job, so spinning may help. */
size_t engine_read(char *into, size_t size, bool imminent);
bool engine_has_input(int wait_ms);

void engine_write(const char *data, size_t size);
void engine_write_text(const char *text);
/* Write as many whole lines as an empty pipe holds, and return their size. The engine treats part of a
 * line as a whole line, so a write must never block in the middle of one. */
size_t engine_write_lines(const char *lines, size_t size);
/* Whether this much can be written to an empty pipe at once. */
bool engine_has_room(size_t size);
/* Whether the engine has read everything that was written. */
bool engine_has_taken_all(void);
/* Wait until it has. False if it sends something instead. */
bool engine_await_taken(void);
/* Make the engine refuse one job and start a new shim, and log `why` unless it is NULL. */
_Noreturn void engine_request_restart(const char *why);
