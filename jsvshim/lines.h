/* Which lines may be written to the engine. No I/O. */
#pragma once
#include <stdbool.h>
#include <stddef.h>

enum line_kind { LINE_HARMFUL, LINE_EDIT, LINE_LOG, LINE_ACCEPT, LINE_REJECT };

/* Classify one line of a reply; `size` includes its newline. */
enum line_kind line_kind(const char *line, size_t size);
/* The size of the first line, with its newline if it has one. */
size_t line_size(const char *data, size_t size);
