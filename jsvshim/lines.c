#include "lines.h"

#include <string.h>

/* The engine reads a line into 10,000 bytes with no check. */
enum { LINE_LIMIT = 9000 };

/* This name switches the engine to a self-test, in which it follows a null pointer. */
#define TEST_SWITCH "__JSV_TEST_RESULT"

struct word {
    const char *data;
    size_t size;
};

/* Words are split as the engine splits them: at runs of spaces. Past the end they are empty. */
static struct word next_word(const char **at, const char *end)
{
    while (*at < end && **at == ' ')
        ++*at;
    const char *start = *at;
    while (*at < end && **at != ' ')
        ++*at;
    return (struct word){start, *at - start};
}

static bool among(struct word word, const char *choices)
{
    for (const char *end = choices + strlen(choices); choices < end;) {
        struct word choice = next_word(&choices, end);
        if (choice.size == word.size && memcmp(choice.data, word.data, word.size) == 0)
            return true;
    }
    return false;
}

static bool is_count(struct word word)
{
    for (size_t i = 0; i < word.size; i++)
        if (word.data[i] < (i ? '0' : '1') || word.data[i] > '9')
            return false;
    return word.size > 0 && word.size <= 5;
}

static bool safe_param(struct word name, struct word value, struct word more)
{
    if (among(name, "binding_exp_n"))
        return is_count(value) && !more.size;
    if (among(name, "b j notify shell R r"))
        return among(value, "y n") && !more.size;
    if (among(name, "N"))
        return value.size;
    return name.size && !among(name, "CLIENT CONTEXT GROUP JOB_ID USER VERSION " TEST_SWITCH);
}

static bool safe_variable(struct word action, struct word name, struct word value)
{
    return name.size && !among(name, TEST_SWITCH) && among(action, value.size ? "ADD MOD" : "DEL");
}

size_t line_size(const char *data, size_t size)
{
    const char *newline = memchr(data, '\n', size);
    return newline ? (size_t)(newline - data) + 1 : size;
}

enum line_kind line_kind(const char *line, size_t size)
{
    if (!size || size > LINE_LIMIT || memchr(line, '\n', size) != line + size - 1 ||
        memchr(line, '\0', size) || *line == ' ')
        return LINE_HARMFUL;
    const char *end = line + size - 1;
    struct word words[4];
    for (int i = 0; i < 4; i++)
        words[i] = next_word(&line, end);

    if (among(words[0], "PARAM") && safe_param(words[1], words[2], words[3]))
        return LINE_EDIT;
    if (among(words[0], "ENV") && safe_variable(words[1], words[2], words[3]))
        return LINE_EDIT;
    if (among(words[0], "LOG") && among(words[1], "INFO WARNING ERROR"))
        return LINE_LOG;
    if (among(words[0], "RESULT") && among(words[1], "STATE")) {
        if (among(words[2], "ACCEPT CORRECT"))
            return LINE_ACCEPT;
        if (among(words[2], "REJECT REJECT_WAIT"))
            return LINE_REJECT;
    }
    return LINE_HARMFUL;
}
