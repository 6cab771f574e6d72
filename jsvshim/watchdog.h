/* The shim's parent process.
 *
 * Under qmaster it stays, because a shim that died with its one-page pipe full would block that worker
 * thread for good. Under a client it leaves early, because qsub sleeps if its JSV has yet to exit. */
#pragma once
#include <stdbool.h>

/* Fork a watchdog unless there is one, and return in the child. True in a child that replaces one that
 * died between jobs, and so has the next job's opening lines already written. */
bool watchdog_start(void);
/* Say whether the shim is waiting for START, where a new child could take over. */
void watchdog_set_idle(bool idle);
/* Let the parent exit: this is a client JSV. */
void watchdog_dismiss(void);
/* After a dismissal, wait briefly until the process that the client started has exited. */
void watchdog_await_gone(void);
