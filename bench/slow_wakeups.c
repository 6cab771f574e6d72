/* A BPF program that imitates the busy host of a virtual machine.
 *
 * A virtual CPU that goes idle gives its real CPU away, and may have to wait to get it back. The machine's own
 * scheduler knows nothing of that. So this program runs whenever a CPU leaves the idle state, and at times keeps
 * it there a little longer. A process that only used up CPU time would not do: the scheduler would avoid its CPU.
 */
typedef unsigned long long u64;

/* The kernel's helper functions, by their numbers. */
static u64 (*const now_ns)(void) = (void *)5;
static unsigned (*const random_number)(void) = (void *)7;
static long (*const repeat)(unsigned times, void *step, void *context, u64 flags) = (void *)181;

static long has_come(unsigned turn, u64 *until)
{
    return now_ns() >= *until;
}

__attribute__((section("raw_tp/cpu_idle"))) int delay(u64 *arguments)
{
    int leaving_idle = (int)arguments[0] == -1;
    if (leaving_idle && random_number() % 100 < PERCENT) {
        u64 until = now_ns() + random_number() % (LONGEST_US * 1000);
        repeat(1 << 20, has_come, &until, 0);
    }
    return 0;
}
