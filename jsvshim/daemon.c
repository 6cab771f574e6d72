#define _GNU_SOURCE
#include "daemon.h"

#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "clock.h"

/* A job that the daemon has read is sent again at most once, because it may be what crashed the daemon.
 * Connections that close with the job unread, as they do when the daemon is exiting, get a few more tries. */
enum { MAX_DELIVERIES = 2, MAX_CONNECTIONS = 4, RETRY_PAUSE = 5 * MILLISECOND };

enum outcome { DONE, CLOSED_UNREAD, CLOSED, LATE, GARBLED };

static int connection = -1;
static struct sockaddr_un address = {.sun_family = AF_UNIX};
static bool was_up; /* the last attempt to connect succeeded, so an absent daemon may be restarting */

static void disconnect(void)
{
    if (connection >= 0)
        close(connection);
    connection = -1;
}

/* Returns 0 or an errno. */
static int connect_to_daemon(int64_t restart_deadline, int64_t deadline)
{
    for (;;) {
        connection = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0);
        if (connection >= 0 && connect(connection, (struct sockaddr *)&address, sizeof address) == 0) {
            was_up = true;
            return 0;
        }
        int error = errno;
        disconnect();
        /* A new socket is closed to other users until the daemon has set its mode. */
        bool restarting = was_up && (error == ENOENT || error == ECONNREFUSED || error == EACCES);
        bool backlog_full = error == EAGAIN;
        if (clock_now() + RETRY_PAUSE >= (backlog_full ? deadline : restarting ? restart_deadline : 0)) {
            was_up = backlog_full;
            return error;
        }
        clock_sleep(RETRY_PAUSE);
    }
}

static bool wait_until(short event, int64_t deadline)
{
    for (int64_t left; (left = deadline - clock_now()) > 0;)
        if (poll(&(struct pollfd){connection, event, 0}, 1, (left + MILLISECOND - 1) / MILLISECOND) > 0)
            return true;
    return false;
}

static enum outcome send_frame(const struct buffer *frame, int64_t deadline)
{
    for (size_t sent = 0; sent < frame->size;) {
        ssize_t count = send(connection, frame->data + sent, frame->size - sent, MSG_NOSIGNAL);
        if (count >= 0)
            sent += count;
        else if (errno != EAGAIN && errno != EINTR)
            return CLOSED_UNREAD;
        else if (!wait_until(POLLOUT, deadline))
            return LATE;
    }
    return DONE;
}

static enum outcome receive_frame(struct buffer *frame, int64_t deadline)
{
    enum { STEP = 64 << 10 };
    buffer_clear(frame);
    for (;;) {
        if (!wait_until(POLLIN, deadline))
            return LATE;
        ssize_t count = recv(connection, buffer_reserve(frame, STEP), STEP, 0);
        if (count == 0)
            return CLOSED;
        if (count < 0 && errno != EAGAIN && errno != EINTR)
            return CLOSED_UNREAD;
        if (count < 0 || (frame->size += count) < FRAME_HEAD)
            continue;
        size_t length = frame_length(frame->data), received = frame->size - FRAME_HEAD;
        if (length > FRAME_MAX_REPLY || received > length)
            return GARBLED;
        if (received == length)
            return DONE;
    }
}

/* The daemon sends nothing between jobs. Any unread data must not be mistaken for the next job's reply. */
static bool still_usable(const char *socket_path)
{
    return connection >= 0 && strcmp(address.sun_path, socket_path) == 0 &&
           poll(&(struct pollfd){connection, POLLIN, 0}, 1, 0) == 0;
}

const char *daemon_ask(const char *socket_path, int timeout_ms, const struct buffer *job, struct reply *reply)
{
    static struct buffer frame;
    static char words[200];
    int64_t start = clock_now(), allowed = (int64_t)timeout_ms * MILLISECOND, deadline = start + allowed;
    if (!still_usable(socket_path)) {
        disconnect();
        snprintf(address.sun_path, sizeof address.sun_path, "%s", socket_path);
    }
    for (int connections = 0, deliveries = 0; connections < MAX_CONNECTIONS && deliveries < MAX_DELIVERIES;
         connections++) {
        /* A restart may take three quarters of the time; the rest is for the answer. */
        int error = connection < 0 ? connect_to_daemon(start + allowed * 3 / 4, deadline) : 0;
        if (error == EAGAIN)
            return "accepts no new connections";
        if (error) {
            snprintf(words, sizeof words, "cannot be reached (%s)", strerror(error));
            return words;
        }
        frame_request(&frame, job, timeout_ms);
        enum outcome outcome = send_frame(&frame, deadline);
        if (outcome == DONE)
            outcome = receive_frame(&frame, deadline);
        const char *fault = "sent something that is not a reply";
        if (outcome == DONE)
            fault = frame_reply(reply, frame.data + FRAME_HEAD, frame.size - FRAME_HEAD);
        if (!fault)
            return NULL;

        disconnect(); /* so that a late reply cannot be given to another job */
        if (outcome == DONE || outcome == GARBLED)
            return fault;
        if (outcome == LATE) {
            snprintf(words, sizeof words, "did not answer within %d ms", timeout_ms);
            return words;
        }
        if (outcome == CLOSED)
            deliveries++;
        else
            clock_sleep(RETRY_PAUSE);
    }
    return "closed the connection without answering";
}
