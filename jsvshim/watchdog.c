#define _GNU_SOURCE
#include "watchdog.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "clock.h"
#include "engine.h"
#include "siblings.h"

enum { EXIT_WAIT_MS = 50 };

static volatile bool *idle; /* shared between parent and child */
static pid_t parent;
static int line = -1; /* socket to the parent: a byte tells it to exit; end of file means that we died */
static enum { WATCHING, LEAVING, GONE } stage;
static pid_t started; /* the process that the engine started: a shell, or the parent if the shell exec'd */
static int started_fd = -1;

static bool shares_our_input(pid_t pid)
{
    char path[40];
    struct stat ours, theirs;
    snprintf(path, sizeof path, "/proc/%d/fd/0", (int)pid);
    return stat(path, &theirs) == 0 && fstat(STDIN_FILENO, &ours) == 0 && ours.st_ino == theirs.st_ino &&
           ours.st_dev == theirs.st_dev;
}

static void prepare(void)
{
    static bool unshared;
    void *page = mmap(NULL, sizeof *idle, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    idle = page == MAP_FAILED ? &unshared : page;
    started = shares_our_input(getppid()) ? getppid() : getpid();
#ifdef SYS_pidfd_open
    started_fd = syscall(SYS_pidfd_open, started, 0);
#endif
    signal(SIGCHLD, SIG_DFL);
}

/* Runs in the parent. Returns only if the child died between jobs. */
static void watch(pid_t child, int from_child)
{
    /* With a different name, it survives a command that kills every process named jsvshim. */
    prctl(PR_SET_NAME, "jsv-watchdog");
    char byte;
    int status = 0;
    ssize_t count;
    while ((count = read(from_child, &byte, 1)) < 0 && errno == EINTR)
        continue;
    if (count > 0)
        _exit(0);
    close(from_child);
    while (waitpid(child, &status, 0) < 0 && errno == EINTR)
        continue;
    if (status == 0)
        _exit(0);
    if (!*idle)
        engine_request_restart("the process that reads jobs died");
    prctl(PR_SET_NAME, "jsvshim");
    clock_sleep(MILLISECOND); /* children that die at once must not cost a whole CPU */
}

/* If no process or descriptor is available, the shim runs without a watchdog until the next job. */
static void fork_child(void)
{
    if (line >= 0)
        close(line);
    line = -1;
    parent = getpid();
    for (int ends[2]; socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0;) {
        pid_t child = fork();
        close(ends[child > 0]);
        if (child <= 0) {
            line = ends[1];
            return;
        }
        siblings_forget();
        watch(child, ends[0]);
    }
}

bool watchdog_start(void)
{
    if (!idle)
        prepare();
    if (stage == WATCHING && (!parent || getppid() != parent))
        fork_child();
    return *idle;
}

void watchdog_idle(void)
{
    *idle = true;
}

void watchdog_busy(void)
{
    *idle = false;
}

void watchdog_dismiss(void)
{
    if (stage == WATCHING)
        stage = send(line, "", 1, MSG_NOSIGNAL) == 1 ? LEAVING : GONE;
}

void watchdog_await_gone(void)
{
    if (stage != LEAVING)
        return;
    stage = GONE;
    if (started_fd >= 0) {
        poll(&(struct pollfd){started_fd, POLLIN, 0}, 1, EXIT_WAIT_MS);
        return;
    }
    /* Without pidfds: a process closes its files a moment before it can be waited for. */
    int64_t deadline = clock_now() + EXIT_WAIT_MS * MILLISECOND;
    for (bool there = true; there && clock_now() < deadline; clock_sleep(MILLISECOND / 4))
        there = shares_our_input(started);
}
