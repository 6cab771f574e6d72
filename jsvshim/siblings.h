/* The shims of qmaster's other threads, and whether it is safe to make the engine wait. See siblings.c. */
#pragma once
#include <stdbool.h>

/* Whether the engine interrupts its other threads when it starts a JSV. If not, the rest does nothing. */
bool siblings_matter(void);
/* Call before each job. True if no thread can start a JSV without telling us first. */
bool siblings_all_running(void);
/* Wait for the engine's next message. Returns false instead if a sibling is leaving. */
bool siblings_await_input(void);
/* Let the siblings that are leaving go: from now on we do not make the engine wait. */
void siblings_release(void);
/* In the parent after a fork: leave the sockets to the child. */
void siblings_forget(void);
