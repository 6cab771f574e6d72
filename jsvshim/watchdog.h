/* The shim's parent process.
 *
 * Under qmaster it stays, because a shim that died with its one-page pipe full would block that worker
 * thread for good. Under a client it leaves early, because qsub sleeps if its JSV has yet to exit. */
#pragma once

/* Call between jobs. Forks a watchdog unless there is one, and returns in the child. If that child dies
 * before watchdog_busy(), the call returns again in a new one, and no job is lost. */
void watchdog_idle(void);
void watchdog_busy(void);
/* Let the parent exit: this is a client JSV. */
void watchdog_dismiss(void);
/* After a dismissal, wait briefly until the process that the client started has exited. */
void watchdog_await_gone(void);
