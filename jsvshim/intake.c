/* Once RESULT is written, the engine must not have to wait for room. A signal would end that wait, and if
 * BEGIN is lost so, the engine drops the job and leaves its RESULT for the next one.
 *
 * Yet the next job must come a message at a time, and a busy qmaster starts it before we run again. So we set
 * a fence: we pad the pipe's page until the rest of the copy will fill it exactly, and then allow a second
 * page. Linux adds a write to the last page wherever it fits, so the engine writes the rest without a wait;
 * its next message takes the second page, and there it stops.
 *
 * Invariant: the pipe is narrow and holds no padding, or is `wide` and its first page is padded.
 */
#define _GNU_SOURCE
#include "intake.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "clock.h"
#include "engine.h"

enum { PAGE = 4096, LARGEST_PIPE = 1 << 20, FIRST_NAP = 50, PATIENCE = 100 * MILLISECOND };

static bool wide;
static size_t padding_at, padding_size;
static int write_end = -1; /* open only for a moment, or we would never see the engine close the pipe */
static char page[PAGE]; /* the last padded page, less its padding */
static size_t page_size, page_taken;

static bool pad(size_t size)
{
    static const char zeros[PAGE];
    write_end = open("/proc/self/fd/0", O_WRONLY | O_NONBLOCK);
    return write_end >= 0 && write(write_end, zeros, size) == (ssize_t)size;
}

static void close_write_end(void)
{
    if (write_end >= 0)
        close(write_end);
    write_end = -1;
}

static void read_padded_page(void)
{
    ssize_t count = read(STDIN_FILENO, page, PAGE);
    size_t after = padding_at + padding_size;
    page_size = page_taken = 0;
    if (count >= (ssize_t)after) {
        memmove(page + padding_at, page + after, count - after);
        page_size = count - padding_size;
    }
}

/* A pipe with both pages taken cannot be narrowed, and freeing one lets the engine go on. So the second is
 * padded to its end first, and the next message cannot join it. */
static void turn_page(void)
{
    size_t held = engine_unread_input() - PAGE;
    bool padded = held && held <= PAGE && pad(PAGE - held);
    close_write_end();
    if (padded) {
        read_padded_page();
        padding_at = held;
        padding_size = PAGE - held;
    }
}

size_t intake_read(char *into, size_t size, bool imminent)
{
    if (page_taken == page_size) {
        if (!wide)
            return engine_read(into, size, imminent);
        wide = !engine_narrow_input();
        if (wide)
            turn_page();
        else
            read_padded_page();
    }
    if (size > page_size - page_taken)
        size = page_size - page_taken;
    memcpy(into, page + page_taken, size);
    page_taken += size;
    return size;
}

bool intake_fence(uint64_t left)
{
    if (!intake_is_plain() || left > PAGE || fcntl(STDIN_FILENO, F_GETPIPE_SZ) != PAGE)
        return false;
    engine_has_input(-1);
    padding_at = engine_unread_input();
    padding_size = PAGE - left;
    wide = padding_at && padding_at <= left && pad(padding_size);
    if (!wide)
        close_write_end();
    return wide;
}

void intake_release(uint64_t left)
{
    bool fenced = write_end >= 0;
    /* Messages can leave nearly half of each page empty. */
    uint64_t size = fenced ? 2 * PAGE : 2 * left + 4 * PAGE;
    bool grown = fcntl(STDIN_FILENO, F_SETPIPE_SZ, (int)(size < LARGEST_PIPE ? size : LARGEST_PIPE)) > 0;
    close_write_end(); /* before Linux 5.5 it is this, and not the growth, that wakes the engine */
    if (fenced) {
        /* No event says that a page is full, and the job does not wait for us. */
        for (int nap = FIRST_NAP; grown && nap < PATIENCE && engine_unread_input() < PAGE; nap *= 2)
            clock_sleep(nap);
    } else if (wide && page_taken == page_size) {
        read_padded_page();
        wide = false;
    }
}

bool intake_is_plain(void)
{
    return !wide && page_taken == page_size;
}
