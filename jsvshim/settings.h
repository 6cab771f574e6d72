/* The settings file: `key = value` lines next to the executable, or else in /etc/jsvd. */
#pragma once
#include <stdbool.h>
#include <stddef.h>

/* The engine waits 5 s for room in the pipe, and the lock-step handshake asks the daemon meanwhile. */
enum { LOCKSTEP_MAX_TIMEOUT_MS = 4500, PLAIN_MAX_TIMEOUT_MS = 60000 };

struct settings {
    char file[4200]; /* empty: there is none */
    char socket[108];
    bool accept_on_failure;
    bool plain;
    int timeout_ms;
    char mistake[1024]; /* empty: there is none */
};

/* The settings in effect, read again if they are a second old or had an error. */
const struct settings *settings_current(void);
/* Set everything but `file` from a file's text, which is overwritten; text[size] must exist. No I/O. */
void settings_parse(struct settings *settings, char *text, size_t size);
