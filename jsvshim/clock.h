/* Monotonic time, in microseconds. */
#pragma once
#include <stdint.h>
#include <time.h>

enum { MILLISECOND = 1000 };

static inline int64_t clock_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

static inline void clock_sleep(int64_t time)
{
    nanosleep(&(struct timespec){.tv_sec = time / 1000000, .tv_nsec = time % 1000000 * 1000}, NULL);
}
