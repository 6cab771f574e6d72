/* The server JSV of the licence farm, before examples/licence-farm. */
#include "jsv.h"
#include <time.h>

static struct {
    const char *tool, *name;
    int owned;
} licences[] = {{"simv", "lic_vcs", 0}, {"dc_shell", "lic_dc", 0}, {"calibre", "lic_calibre", 0}};

static void read_totals(void) {
    char name[64];
    int owned;
    FILE *totals = popen("./licence-totals", "r");
    while (fscanf(totals, "%*[^\"]\"%63[^\"]\": %d", name, &owned) == 2)
        for (int at = 0; at < 3; at++)
            if (same(name, licences[at].name)) licences[at].owned = owned;
    pclose(totals);
}

static time_t moment(int year, int month, int day, int hour, int minute, int second) {
    return mktime(&(struct tm){second, minute, hour, day, month, year - 1900, .tm_isdst = -1});
}

static void verify(void) {
    const char *user = get(&params, "USER"), *project = get(&params, "P"), *tool = "none";
    const char *yours = same(user, "hal") ? "orion, vega" : same(user, "gina") ? "orion" : "";
    if (!(same(project, "orion") && *yours) && !(same(project, "vega") && same(user, "hal")))
        return verdict("REJECT", "Give -P with one of your projects: %s.", yours);
    if (!licences[0].owned) read_totals();

    const char *program = basename(get(&params, "CMDNAME"));
    if (same(program, "eda_run")) program = get(&params, "CMDARG0") ? basename(get(&params, "CMDARG0")) : "";
    int share = 0;
    for (int at = 0; at < 3; at++) {
        const char *name = licences[at].name;
        int owned = licences[at].owned, quarter = owned < 4 ? 1 : owned / 4;
        double count = fmax(number(&hard, name, -1), number(&soft, name, -1));
        if (get(&soft, name)) put(&soft, name, NULL);
        if (same(program, licences[at].tool)) {
            tool = program;
            if (count < 0) count = 1;
            if (same(tool, "calibre")) count = fmax(count, ceil(number(&params, "pe_max", 1) / 4));
        }
        if (count > owned) return verdict("REJECT", "The site owns %d of %s.", owned, name);
        if (count >= 0) request(name, count);
        if (count > 0 && (!share || quarter < share)) share = quarter;
    }
    if (share) puts("ENV ADD LM_LICENSE_FILE 27000@lic.example");

    double runtime = get(&hard, "h_rt") ? number(&hard, "h_rt", 0) : request("h_rt", 4 * HOUR);
    printf("PARAM A %s.%s\n", project, tool);
    if (!same(project, "vega") && number(&params, "p", 0) > -100) printf("PARAM p %d\n", -100);
    double limit = number(&params, "tc", 0);
    if (share && tasks() > 1 && (!limit || limit > share)) printf("PARAM tc %d\n", share);

    struct timespec clock;
    clock_gettime(CLOCK_REALTIME, &clock);
    time_t now = clock.tv_sec, start = now, down = moment(2027, 2, 6, 8, 0, 0), up = down + 12 * 3600;
    int a[6]; /* the engine sends months from 0 */
    if (get(&params, "a") && sscanf(get(&params, "a"), "%4d%2d%2d%2d%2d.%2d", a, a + 1, a + 2, a + 3, a + 4, a + 5))
        start = fmax(now, moment(a[0], a[1], a[2], a[3], a[4], a[5]));
    struct tm today = *localtime(&now);
    time_t evening = moment(today.tm_year + 1900, today.tm_mon, today.tm_mday, 18, 0, 0);
    if (tasks() > 500 && today.tm_wday % 6 && today.tm_hour >= 8 && start < evening) {
        start = evening;
        printf("PARAM a %d%02d%02d1800.00\n", today.tm_year + 1900, today.tm_mon + 1, today.tm_mday);
    }
    if (now >= down && now < up) return verdict("REJECT_WAIT", "Maintenance. Try again later.");
    if (start < up && start + runtime > down)
        return verdict("REJECT", "Only %ld hours are left before maintenance.", (long)(down - start) / 3600);
    verdict("CORRECT", "ok");
}
