#include "verdict.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>

#include "daemon.h"
#include "settings.h"

/* Add a line that the shim itself writes. Paths and names in it come from users, so two things are replaced:
 * control characters, which could break the line or reach a terminal, and %, which some engines expand. */
__attribute__((format(printf, 2, 3))) static void say(struct buffer *lines, const char *format, ...)
{
    char line[1500];
    va_list values;
    va_start(values, format);
    vsnprintf(line, sizeof line, format, values);
    va_end(values);
    for (char *at = line; *at; at++)
        if (iscntrl((unsigned char)*at) || *at == '%')
            *at = '?';
    buffer_add_text(lines, line);
    buffer_add_text(lines, "\n");
}

static void fall_back(const struct job *job, const char *cause, const char *remedy, bool accept,
                      struct reply *reply)
{
    reply_clear(reply);
    /* A client JSV's LOG lines go to qsub's stdout, where scripts expect only the job's id. */
    if (!job->from_client)
        say(&reply->lines, "LOG ERROR jsvshim: %s; the job was %s. %s", cause,
            accept ? "accepted unverified (on_failure = accept)" : "deferred", remedy);
    if (accept)
        say(&reply->result, "RESULT STATE ACCEPT");
    else
        say(&reply->result,
            "RESULT STATE REJECT_WAIT Jobs cannot be verified right now: %s. Try again in a minute, and tell "
            "your administrator if this continues.",
            cause);
}

void verdict_for(const struct job *job, int max_timeout_ms, struct reply *reply)
{
    if (*job->refusal) {
        reply_clear(reply);
        say(&reply->result, "RESULT STATE REJECT %s", job->refusal);
        return;
    }
    const struct settings *settings = settings_current();
    if (*settings->mistake) {
        fall_back(job, settings->mistake, "Fix that, and check it with 'jsvshim --settings'.", false, reply);
        return;
    }
    int timeout_ms = settings->timeout_ms < max_timeout_ms ? settings->timeout_ms : max_timeout_ms;
    const char *fault = daemon_ask(settings->socket, timeout_ms, &job->text, reply);
    if (fault) {
        char cause[400];
        snprintf(cause, sizeof cause, "jsvd at %s %s", settings->socket, fault);
        fall_back(job, cause, "Run 'jsvd doctor'.", settings->accept_on_failure, reply);
    }
}
