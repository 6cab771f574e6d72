/* Any reply frame is garbled, or gives whole lines and one RESULT. */
#include "frame.h"
#include "whole_lines.h"

int LLVMFuzzerTestOneInput(const char *data, size_t size)
{
    static struct reply reply;
    if (frame_reply(&reply, data, size))
        return 0;
    assert(assert_whole_lines(reply.lines.data, reply.lines.size) == 0);
    assert(assert_whole_lines(reply.result.data, reply.result.size) == 1);
    assert(reply.lines.size + reply.result.size < size);
    return 0;
}
