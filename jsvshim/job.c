#define _GNU_SOURCE
#include "job.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void job_clear(struct job *job)
{
    buffer_clear(&job->text);
    *job = (struct job){.text = job->text};
}

static void keep(struct job *job, const char *data, size_t size)
{
    if (job->text.size + size > JOB_MAX_SIZE)
        job_refuse(job, "This job's arguments, options and environment total over 8 MiB, which is too much "
                        "to verify. Pass the data in a file, or leave out -V.");
    if (!*job->refusal)
        buffer_add(&job->text, data, size);
}

void job_start_message(struct job *job)
{
    if (job->messages++)
        keep(job, "", 1);
    job->last_start = job->text.size;
}

void job_extend(struct job *job, const char *data, size_t size)
{
    /* The context is the second message, so it comes before any text from the user. */
    if (job->messages == 2 && equals(data, size, "PARAM CONTEXT client"))
        job->from_client = true;
    if (memchr(data, '\0', size))
        job_refuse(job, "This job contains a NUL byte, which Grid Engine never sends.");
    keep(job, data, size);
}

void job_refuse(struct job *job, const char *reason)
{
    if (!*job->refusal)
        snprintf(job->refusal, sizeof job->refusal, "%s", reason);
}

void job_refuse_value(struct job *job, const char *reason)
{
    if (*job->refusal)
        return;
    char head[64] = "", name[41] = "";
    size_t size = job->text.size - job->last_start;
    if (size)
        memcpy(head, job->text.data + job->last_start, size < sizeof head ? size : sizeof head - 1);
    bool variable = starts_with(head, size, "ENV ADD ");
    const char *start = head + strlen(variable ? "ENV ADD " : "PARAM ");
    snprintf(name, sizeof name, "%.*s", (int)strcspn(start, " \n"), start);

    size_t digits = strspn(name + strlen("CMDARG"), "0123456789");
    if (variable)
        snprintf(job->refusal, sizeof job->refusal, "The variable %s %s", name, reason);
    else if (starts_with(name, strlen(name), "CMDARG") && digits > 0 && digits < 10)
        snprintf(job->refusal, sizeof job->refusal, "Argument %d of this job %s",
                 atoi(name + strlen("CMDARG")) + 1, reason);
    else
        snprintf(job->refusal, sizeof job->refusal, "This job's value for '%s' %s", name, reason);
}

void job_refuse_cut_value(struct job *job)
{
    job_refuse_value(job, "has a length at which Grid Engine cuts it short, so it cannot be verified. "
                          "Adding two characters to it fixes this.");
}

static int compare_names(const void *left, const void *right)
{
    const char *a = *(const char *const *)left, *b = *(const char *const *)right;
    size_t a_size = strcspn(a, " "), b_size = strcspn(b, " ");
    return a_size != b_size ? (a_size < b_size ? -1 : 1) : memcmp(a, b, a_size);
}

void job_refuse_repeated_names(struct job *job)
{
    if (*job->refusal || !job->messages)
        return;
    *buffer_reserve(&job->text, 1) = '\0';
    const char **names = malloc(job->messages * sizeof *names), *end = job->text.data + job->text.size;
    if (!names)
        exit(1);
    size_t count = 0;
    for (const char *at = job->text.data; at < end; at += strlen(at) + 1)
        if (starts_with(at, end - at, "PARAM "))
            names[count++] = at + strlen("PARAM ");
    qsort(names, count, sizeof *names, compare_names);
    for (size_t i = 1; i < count && !*job->refusal; i++)
        if (compare_names(&names[i - 1], &names[i]) == 0) {
            job->last_start = names[i] - strlen("PARAM ") - job->text.data;
            job_refuse_value(job, "came twice, so some argument or option contains a line break. "
                                  "Put multi-line text in a script or a file.");
        }
    free(names);
}
