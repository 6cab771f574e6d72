/* Any settings file gives usable values, or a mistake. */
#include <assert.h>
#include <stdlib.h>
#include <string.h>

#include "settings.h"

int LLVMFuzzerTestOneInput(const char *data, size_t size)
{
    struct settings settings = {.file = "jsvshim.conf"};
    char *text = malloc(size + 1);
    memcpy(text, data, size);
    settings_parse(&settings, text, size);
    free(text);
    if (*settings.mistake) {
        assert(strncmp(settings.mistake, settings.file, strlen(settings.file)) == 0);
        return 0;
    }
    assert(settings.socket[0] == '/' && strlen(settings.socket) < sizeof settings.socket);
    assert(settings.timeout_ms > 0 && settings.timeout_ms <= (settings.plain ? 60000 : 4500));
    return 0;
}
