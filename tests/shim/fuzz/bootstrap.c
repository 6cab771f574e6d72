/* Any bootstrap file gives a number of threads that the shim's tables have room for.
 *
 * Whatever comes first, a last line that names the number decides it. */
#include "siblings.c"

#include <assert.h>

static char root[] = "/tmp/jsvd-fuzz-XXXXXX", common[64], path[80];

static void remove_cell(void)
{
    unlink(path);
    rmdir(common);
    rmdir(root);
}

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
    assert(mkdtemp(root));
    snprintf(common, sizeof common, "%s/common", root);
    snprintf(path, sizeof path, "%s/bootstrap", common);
    assert(mkdir(common, 0700) == 0);
    setenv("SGE_ROOT", root, 1);
    setenv("SGE_CELL", ".", 1);
    return atexit(remove_cell);
}

int LLVMFuzzerTestOneInput(const char *data, size_t size)
{
    FILE *file = fopen(path, "w");
    assert(file && fwrite(data, 1, size, file) == size && fflush(file) == 0);
    int count = read_thread_count();
    assert(count >= 1 && count <= MAX_THREADS);
    assert(count == DEFAULT_THREADS || memmem(data, size, "worker_threads", strlen("worker_threads")));

    assert(fputs("\nworker_threads 7\n", file) >= 0 && fclose(file) == 0);
    count = read_thread_count();
    assert(count == 7 || size > 16000 || memchr(data, '\0', size));
    return 0;
}
