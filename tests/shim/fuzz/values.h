/* Turns one of the input's values into a message, without its final newline. */
#pragma once
#include "buffer.h"

/* A byte 1 in the value fills it up to the end of the page, less the number in the following byte. */
static inline void make_message(struct buffer *message, const char *value, size_t size, bool variable)
{
    const size_t page = 4096;
    buffer_clear(message);
    buffer_add_text(message, variable ? "ENV ADD X " : "PARAM CMDARG0 ");
    for (size_t i = 0; i < size && message->size < 5 * page; i++)
        if (value[i] == 1 && ++i < size)
            while ((message->size + (unsigned char)value[i]) % page)
                buffer_add_text(message, "x");
        else if (i < size && !(variable && value[i] == '\n'))
            buffer_add(message, value + i, 1);
}
