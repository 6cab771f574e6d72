/* submit COUNT [NATIVE_SPEC [COMMAND]]: submit COUNT jobs, by default of /bin/true, through DRMAA.
 *
 * Prints one line a job: the microseconds taken, then the job's id, or "refused" and the error text.
 * Each %d in NATIVE_SPEC stands for the job's index, counted from 0.
 *
 * Build: cc -O2 -o submit submit.c -ldrmaa -Wl,-rpath,/usr/lib/gridengine-drmaa/lib
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include <drmaa.h> /* last, since Open Cluster Scheduler's uses size_t without declaring it */

static char error[DRMAA_ERROR_STRING_BUFFER];

static void must(int status)
{
    if (status != DRMAA_ERRNO_SUCCESS) {
        fprintf(stderr, "submit: %s\n", error);
        exit(1);
    }
}

static long long microseconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000LL + now.tv_nsec / 1000;
}

static void set_spec(drmaa_job_template_t *job, const char *pattern, long index)
{
    char *spec;
    size_t size;
    FILE *stream = open_memstream(&spec, &size);
    for (const char *mark; (mark = strstr(pattern, "%d")); pattern = mark + 2)
        fprintf(stream, "%.*s%ld", (int)(mark - pattern), pattern, index);
    fputs(pattern, stream);
    fclose(stream);
    must(drmaa_set_attribute(job, DRMAA_NATIVE_SPECIFICATION, spec, error, sizeof error));
    free(spec);
}

int main(int argc, char **argv)
{
    char *end = "";
    long count = argc >= 2 && argc <= 4 ? strtol(argv[1], &end, 10) : 0;
    if (count <= 0 || *end) {
        fputs("usage: submit COUNT [NATIVE_SPEC [COMMAND]]\n", stderr);
        return 2;
    }
    drmaa_job_template_t *job;
    must(drmaa_init(NULL, error, sizeof error));
    must(drmaa_allocate_job_template(&job, error, sizeof error));
    must(drmaa_set_attribute(job, DRMAA_REMOTE_COMMAND, argc == 4 ? argv[3] : "/bin/true", error, sizeof error));
    for (long index = 0; index < count; index++) {
        char id[DRMAA_JOBNAME_BUFFER];
        if (argc >= 3 && *argv[2])
            set_spec(job, argv[2], index);
        long long start = microseconds();
        int status = drmaa_run_job(id, sizeof id, job, error, sizeof error);
        long long taken = microseconds() - start;
        if (status == DRMAA_ERRNO_SUCCESS) {
            printf("%lld %s\n", taken, id);
        } else {
            for (char *at = error; (at = strchr(at, '\n'));)
                *at = ' ';
            printf("%lld refused %s\n", taken, error);
        }
    }
    fflush(stdout);
    must(drmaa_delete_job_template(job, error, sizeof error));
    must(drmaa_exit(error, sizeof error));
    return 0;
}
