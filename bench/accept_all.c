/* An ordinary JSV that does the least there is to do: it asks for no environment and accepts every job. */
#include <stdio.h>
#include <string.h>

int main(void)
{
    char *line = NULL;
    size_t capacity = 0;
    while (getline(&line, &capacity, stdin) > 0 && strcmp(line, "QUIT\n")) {
        if (!strcmp(line, "START\n"))
            puts("STARTED");
        else if (!strcmp(line, "BEGIN\n"))
            puts("RESULT STATE ACCEPT");
        fflush(stdout);
    }
    return 0;
}
