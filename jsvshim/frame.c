#include "frame.h"

#include <stdint.h>

#include "lines.h"

enum { WIRE_VERSION = 1 };
enum { FIXARRAY = 0x90, BIN8 = 0xc4, BIN32 = 0xc6, UINT32 = 0xce, ARRAY16 = 0xdc, ARRAY32 = 0xdd };

struct span {
    const char *data;
    size_t size;
};

static void put_number(struct buffer *frame, uint32_t number)
{
    buffer_add(frame, (uint8_t[]){number >> 24, number >> 16, number >> 8, number}, 4);
}

void frame_request(struct buffer *frame, const struct buffer *job, int timeout_ms)
{
    static const uint8_t opening[] = {FIXARRAY | 4, WIRE_VERSION, 0xa3, 'j', 'o', 'b', BIN32};
    buffer_clear(frame);
    put_number(frame, sizeof opening + 4 + job->size + 1 + 4);
    buffer_add(frame, opening, sizeof opening);
    put_number(frame, job->size);
    buffer_add(frame, job->data, job->size);
    buffer_add(frame, (uint8_t[]){UINT32}, 1);
    put_number(frame, timeout_ms);
}

static bool take_number(struct span *rest, size_t width, size_t *number)
{
    if (rest->size < width)
        return false;
    for (*number = 0; width; width--, rest->size--)
        *number = *number << 8 | (uint8_t)*rest->data++;
    return true;
}

static bool take_array(struct span *rest, size_t *count)
{
    size_t type;
    if (!take_number(rest, 1, &type))
        return false;
    if (type == ARRAY16 || type == ARRAY32)
        return take_number(rest, type == ARRAY16 ? 2 : 4, count);
    *count = type & 0x0f;
    return (type & 0xf0) == FIXARRAY;
}

static bool take_bin(struct span *rest, struct span *bin)
{
    size_t type;
    if (!take_number(rest, 1, &type) || type < BIN8 || type > BIN32 ||
        !take_number(rest, 1u << (type - BIN8), &bin->size) || bin->size > rest->size)
        return false;
    bin->data = rest->data;
    rest->data += bin->size;
    rest->size -= bin->size;
    return true;
}

size_t frame_length(const char *head)
{
    size_t length = 0;
    take_number(&(struct span){head, FRAME_HEAD}, FRAME_HEAD, &length);
    return length;
}

void reply_clear(struct reply *reply)
{
    buffer_clear(&reply->lines);
    buffer_clear(&reply->result);
    reply->has_edits = false;
}

const char *frame_reply(struct reply *reply, const char *body, size_t size)
{
    struct span rest = {body, size}, lines, result;
    size_t count, version;
    reply_clear(reply);
    if (!take_array(&rest, &count) || count < 3 || !take_number(&rest, 1, &version))
        return "sent something that is not a reply";
    if (version != WIRE_VERSION)
        return "sent a reply of an unknown version";
    if (!take_bin(&rest, &lines) || !take_bin(&rest, &result) ||
        (count == 3 ? rest.size : rest.size < count - 3))
        return "sent something that is not a reply";

    enum line_kind verdict = line_kind(result.data, result.size);
    if (verdict != LINE_ACCEPT && verdict != LINE_REJECT)
        return "sent a reply without a valid RESULT line";
    for (size_t length; lines.size; lines.data += length, lines.size -= length) {
        length = line_size(lines.data, lines.size);
        enum line_kind kind = line_kind(lines.data, length);
        if (kind != LINE_EDIT && kind != LINE_LOG)
            return "sent a line that could harm Grid Engine";
        /* Edits do nothing for a rejected job, and one that the engine refused would hide the reason. */
        if (kind == LINE_EDIT && verdict == LINE_REJECT)
            continue;
        buffer_add(&reply->lines, lines.data, length);
        reply->has_edits |= kind == LINE_EDIT;
    }
    buffer_add(&reply->result, result.data, result.size);
    return NULL;
}
