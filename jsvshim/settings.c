#define _GNU_SOURCE
#include "settings.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/auxv.h>
#include <sys/stat.h>
#include <unistd.h>

#include "buffer.h"
#include "clock.h"

enum { MAX_FILE = 64 << 10 };
enum key { SOCKET, ON_FAILURE, TIMEOUT_MS, HANDSHAKE, KEYS };
static const char *const key_names[KEYS] = {"socket", "on_failure", "timeout_ms", "handshake"};
static const char blanks[] = " \t";

/* Record the first error. Line 0 means the whole file. */
__attribute__((format(printf, 3, 4))) static void fail(struct settings *settings, int line,
                                                       const char *format, ...)
{
    if (*settings->mistake)
        return;
    size_t room = sizeof settings->mistake;
    int used = line ? snprintf(settings->mistake, room, "%.500s, line %d: ", settings->file, line)
                    : snprintf(settings->mistake, room, "%.500s: ", settings->file);
    va_list values;
    va_start(values, format);
    vsnprintf(settings->mistake + used, room - used, format, values);
    va_end(values);
    for (char *at = settings->mistake; *at; at++)
        if (iscntrl((unsigned char)*at))
            *at = '?';
}

static char *trim(char *text)
{
    text += strspn(text, blanks);
    size_t size = strlen(text);
    while (size && strchr(blanks, text[size - 1]))
        text[--size] = '\0';
    return text;
}

/* A value without its quotes and its comment, or NULL if the quotes do not enclose it. */
static char *bare_value(char *text)
{
    char *value = trim(text);
    if (*value == '"' || *value == '\'') {
        char *end = strchr(value + 1, *value);
        if (!end || !strchr("#;", *trim(end + 1)))
            return NULL;
        *end = '\0';
        return value + 1;
    }
    for (char *at = value; *at; at++)
        if (strchr("#;", *at) && (at == value || strchr(blanks, at[-1]))) {
            *at = '\0';
            break;
        }
    return trim(value);
}

static bool choose(struct settings *settings, int line, enum key key, const char *value, const char *no,
                   const char *yes)
{
    if (strcasecmp(value, no) && strcasecmp(value, yes))
        fail(settings, line, "%s is %s or %s, not '%.60s'", key_names[key], no, yes, value);
    return strcasecmp(value, yes) == 0;
}

static void assign(struct settings *settings, int line, enum key key, const char *value)
{
    size_t size = strlen(value);
    if (key == ON_FAILURE) {
        settings->accept_on_failure = choose(settings, line, key, value, "defer", "accept");
    } else if (key == HANDSHAKE) {
        settings->plain = choose(settings, line, key, value, "lockstep", "plain");
    } else if (key == TIMEOUT_MS) {
        if (size > 9 || strspn(value, "0123456789") != size || atoi(value) == 0)
            fail(settings, line, "timeout_ms is a number of milliseconds above 0, such as 3000, not '%.60s'",
                 value);
        else
            settings->timeout_ms = atoi(value);
    } else if (*value != '/' || size >= sizeof settings->socket) {
        fail(settings, line, "socket is an absolute path of at most 107 bytes, not '%.120s'", value);
    } else {
        strcpy(settings->socket, value);
    }
}

static void parse_line(struct settings *settings, int line, char *text, int set_on_line[KEYS])
{
    text = trim(text);
    if (!*text || strchr("#;", *text))
        return;
    char *sign = strchr(text, '=');
    if (!sign) {
        fail(settings, line, "write 'key = value', not '%.60s'", text);
        return;
    }
    *sign = '\0';
    const char *name = trim(text), *value = bare_value(sign + 1);
    enum key key = 0;
    while (key < KEYS && strcasecmp(name, key_names[key]))
        key++;
    if (key == KEYS) {
        fail(settings, line, "unknown key '%.60s'; the keys are socket, on_failure, timeout_ms and handshake",
             name);
    } else if (set_on_line[key]) {
        fail(settings, line, "%s is already set on line %d; keep one of the two", name, set_on_line[key]);
    } else if (!value) {
        fail(settings, line, "put the whole value of %s between one pair of quotes, or use none", name);
    } else {
        set_on_line[key] = line;
        assign(settings, line, key, value);
    }
}

void settings_parse(struct settings *settings, char *text, size_t size)
{
    strcpy(settings->socket, "/run/jsvd/jsvd.sock");
    settings->accept_on_failure = settings->plain = false;
    settings->timeout_ms = 3000;
    *settings->mistake = '\0';
    if (memchr(text, '\0', size)) {
        fail(settings, 0, "it contains NUL bytes, as UTF-16 does; save it as UTF-8");
        return;
    }
    text[size] = '\0';
    if (starts_with(text, size, "\xef\xbb\xbf"))
        text += 3;
    /* No-break spaces come with text pasted from a web page, and cannot be seen. */
    for (char *at = text; (at = strstr(at, "\xc2\xa0"));)
        memset(at, ' ', 2);

    int set_on_line[KEYS] = {0};
    for (int line = 1; *text; line++) {
        char *end = text + strcspn(text, "\r\n");
        char *next = end + (end[0] == '\r' && end[1] == '\n' ? 2 : *end != '\0');
        *end = '\0';
        parse_line(settings, line, text, set_on_line);
        text = next;
    }
    int most = settings->plain ? PLAIN_MAX_TIMEOUT_MS : LOCKSTEP_MAX_TIMEOUT_MS;
    if (settings->timeout_ms > most)
        fail(settings, set_on_line[TIMEOUT_MS],
             "timeout_ms is at most %d with the %s handshake, as Grid Engine waits no longer", most,
             settings->plain ? "plain" : "lockstep");
}

/* Use `stem`.conf if anything with that name exists, even a broken link. */
static bool find(struct settings *settings, const char *stem)
{
    struct stat status;
    snprintf(settings->file, sizeof settings->file, "%s.conf", stem);
    if (lstat(settings->file, &status) == 0 || (errno != ENOENT && errno != ENOTDIR))
        return true;
    *settings->file = '\0';
    return false;
}

static void load(struct settings *settings)
{
    static char text[MAX_FILE + 1];
    ssize_t size = 0;
    int error = 0;
    /* Unlike argv[0], AT_EXECFN is a path even when a shell found the program on its PATH. */
    if (find(settings, (const char *)getauxval(AT_EXECFN)) || find(settings, "/etc/jsvd/jsvshim")) {
        int file = open(settings->file, O_RDONLY | O_NONBLOCK);
        if (file < 0 || (size = read(file, text, sizeof text)) < 0)
            error = errno;
        if (file >= 0)
            close(file);
    }
    settings_parse(settings, text, error || size > MAX_FILE ? 0 : size);
    if (error)
        fail(settings, 0, "%s; it must be a file that every user can read", strerror(error));
    if (size > MAX_FILE)
        fail(settings, 0, "it is over 64 KiB, which is too large for a settings file");

    const char *socket = getenv("JSVD_SOCKET");
    if (socket && strlen(socket) >= sizeof settings->socket)
        strcpy(settings->mistake, "JSVD_SOCKET: a socket's path is at most 107 bytes; choose a shorter one");
    else if (socket && *socket)
        strcpy(settings->socket, socket);
}

const struct settings *settings_current(void)
{
    static struct settings settings;
    static int64_t good_until;
    int64_t now = clock_now();
    if (now >= good_until || *settings.mistake) {
        load(&settings);
        good_until = now + 1000 * MILLISECOND;
    }
    return &settings;
}
