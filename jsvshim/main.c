/* jsvshim: the JSV that Grid Engine starts. It carries each job to jsvd and the reply back.
 *
 * The shim must never write to stderr: the engine refuses the job when its JSV does. */
#define _GNU_SOURCE
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "engine.h"
#include "handshake.h"
#include "settings.h"
#include "version.h"

static const char help[] =
    "jsvshim " VERSION ", the job submission verifier (JSV) that connects Grid Engine to jsvd.\n"
    "\n"
    "Grid Engine starts this program. Give its full path as jsv_url in 'qconf -mconf', or to\n"
    "'qsub -jsv'. To try a job against a policy, use 'jsvd check'.\n"
    "\n"
    "  --settings   print the settings in effect; exit with 2 if they contain an error\n"
    "  --version    print the version and the settings\n"
    "  --help       print this help and the settings\n"
    "\n"
    "Settings are 'key = value' lines. They are read from this program's path plus '.conf',\n"
    "or from /etc/jsvd/jsvshim.conf if that file does not exist:\n"
    "\n"
    "  socket       the socket on which jsvd listens (JSVD_SOCKET overrides it)\n"
    "  on_failure   defer or accept: what to do with a job when jsvd does not answer\n"
    "  timeout_ms   how long to wait for jsvd, in milliseconds\n"
    "  handshake    lockstep or plain\n"
    "\n"
    "Settings in effect:\n";

static int show_settings(void)
{
    const struct settings *settings = settings_current();
    if (*settings->mistake) {
        printf("%s\n", settings->mistake);
        return 2;
    }
    printf("file = %s\nsocket = %s\non_failure = %s\ntimeout_ms = %d\nhandshake = %s\n",
           *settings->file ? settings->file : "none", settings->socket,
           settings->accept_on_failure ? "accept" : "defer", settings->timeout_ms,
           settings->plain ? "plain" : "lockstep");
    return 0;
}

static int run_by_hand(const char *option)
{
    if (!strcmp(option, "--help") || !strcmp(option, "-h")) {
        fputs(help, stdout);
    } else if (!strcmp(option, "--version")) {
        puts("jsvshim " VERSION);
    } else if (strcmp(option, "--settings")) {
        puts("jsvshim takes one of --settings, --version and --help. Grid Engine runs it with none.");
        return 2;
    }
    return show_settings();
}

int main(int argc, char **argv)
{
    if (argc > 1)
        return run_by_hand(argc == 2 ? argv[1] : "");
    if (isatty(STDIN_FILENO))
        return run_by_hand("--help");
    signal(SIGPIPE, SIG_IGN);
    if (!settings_current()->plain && engine_narrow_input())
        lockstep_serve();
    else
        plain_serve();
}
