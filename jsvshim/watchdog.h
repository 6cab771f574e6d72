/* The shim's parent process.
 *
 * Under qmaster it stays, because a shim that died with its one-page pipe full would block that worker
 * thread permanently. Under a client it exits early, because qsub sleeps if its JSV is still running. */
#pragma once
#include <stdbool.h>

/* Call between jobs. Forks a watchdog unless there is one, and returns false in the child. If that child
 * dies between watchdog_idle() and watchdog_busy(), the call returns true in a new one. No job is lost. */
bool watchdog_start(void);
void watchdog_idle(void);
void watchdog_busy(void);
/* Let the parent exit: this is a client JSV. */
void watchdog_dismiss(void);
/* After watchdog_dismiss(), wait briefly until the process that the client started has exited. */
void watchdog_await_gone(void);
