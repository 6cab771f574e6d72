/* The limit for any JSV: it accepts each job before the job comes, so the engine never waits for it.
 *
 * It cannot apply a policy. It shows what the engine itself spends on sending a job and reading an answer.
 * It is only for use as a server JSV, and for jobs with no line break in an argument.
 */
#include <stdio.h>
#include <string.h>

/* More than one, so that an answer is ready even when this program is late to read a job. */
enum { ANSWERS_AHEAD = 16 };

static void answer(void)
{
    fputs("STARTED\nRESULT STATE ACCEPT\n", stdout);
    fflush(stdout);
}

int main(void)
{
    char *line = NULL;
    size_t capacity = 0;
    for (int i = 0; i < ANSWERS_AHEAD; i++)
        answer();
    while (getline(&line, &capacity, stdin) > 0 && strcmp(line, "QUIT\n"))
        if (!strcmp(line, "BEGIN\n"))
            answer();
    return 0;
}
