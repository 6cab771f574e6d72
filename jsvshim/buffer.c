#include "buffer.h"

#include <stdlib.h>
#include <string.h>

enum { KEPT_CAPACITY = 256 << 10 };

char *buffer_reserve(struct buffer *buffer, size_t extra)
{
    size_t needed = buffer->size + extra;
    if (needed > buffer->capacity || !buffer->data) {
        buffer->capacity = needed + needed / 2 + 1024;
        buffer->data = realloc(buffer->data, buffer->capacity);
        if (!buffer->data)
            exit(1);
    }
    return buffer->data + buffer->size;
}

void buffer_add(struct buffer *buffer, const void *data, size_t size)
{
    char *end = buffer_reserve(buffer, size);
    if (size)
        memcpy(end, data, size);
    buffer->size += size;
}

void buffer_add_text(struct buffer *buffer, const char *text)
{
    buffer_add(buffer, text, strlen(text));
}

void buffer_clear(struct buffer *buffer)
{
    if (buffer->capacity > KEPT_CAPACITY) {
        free(buffer->data);
        *buffer = (struct buffer){0};
    }
    buffer->size = 0;
}

bool starts_with(const char *data, size_t size, const char *text)
{
    size_t length = strlen(text);
    return size >= length && memcmp(data, text, length) == 0;
}

bool equals(const char *data, size_t size, const char *text)
{
    return size == strlen(text) && starts_with(data, size, text);
}
