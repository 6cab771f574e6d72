/* A growable byte buffer, reused from job to job. */
#pragma once
#include <stdbool.h>
#include <stddef.h>

struct buffer {
    char *data;
    size_t size, capacity;
};

/* Make room for `extra` more bytes and return where they go. Exits if memory has run out. */
char *buffer_reserve(struct buffer *buffer, size_t extra);
void buffer_add(struct buffer *buffer, const void *data, size_t size);
void buffer_add_text(struct buffer *buffer, const char *text);
/* Empty the buffer, and free the memory that an unusually large job needed. */
void buffer_clear(struct buffer *buffer);

bool starts_with(const char *data, size_t size, const char *text);
bool equals(const char *data, size_t size, const char *text);
