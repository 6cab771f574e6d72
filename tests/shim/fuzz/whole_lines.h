/* What must hold for all that is written to the engine, stated apart from the shim's own check. */
#pragma once
#include <assert.h>
#include <string.h>

/* Returns the number of RESULT lines. */
static inline int assert_whole_lines(const char *data, size_t size)
{
    int results = 0;
    for (size_t start = 0, end; start < size; start = end + 1) {
        for (end = start; end < size && data[end] != '\n'; end++)
            assert(data[end]);
        assert(end < size && end - start >= strlen("PARAM x") && end - start < 9000);
        results += strncmp(data + start, "RESULT", 6) == 0;
    }
    return results;
}
