/* The JSV protocol, for the compiled JSVs here. Each defines verify(), which ends with one verdict(). */
#define _GNU_SOURCE
#include <grp.h>
#include <math.h>
#include <pwd.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MEGA (1024.0 * 1024)
#define GIGA (1024 * MEGA)
#define HOUR 3600.0
#define MOST 512

struct table {
    int count, changed;
    char *names[MOST], *values[MOST];
};

static struct table params, env, hard, soft, context;
static void verify(void);

static inline int same(const char *one, const char *other) { return one && !strcmp(one, other); }

static inline const char *get(struct table *table, const char *name) {
    for (int at = 0; at < table->count; at++)
        if (same(table->names[at], name)) return table->values[at];
    return NULL;
}

/* A null value removes the entry. */
static inline void put(struct table *table, const char *name, const char *value) {
    int at = 0;
    while (at < table->count && !same(table->names[at], name)) at++;
    if (at == MOST) return;
    if (at == table->count) table->names[table->count++] = strdup(name);
    else free(table->values[at]);
    table->values[at] = value ? strdup(value) : NULL;
    table->changed = 1;
}

static inline void clear(struct table *table) {
    while (table->count--) free(table->names[table->count]), free(table->values[table->count]);
    table->count = 0;
}

static inline void split(struct table *table, const char *param) {
    char *text = strdup(get(&params, param) ? get(&params, param) : ""), *rest = text, *item;
    clear(table);
    while ((item = strsep(&rest, ",")) && *item) {
        char *name = strsep(&item, "=");
        put(table, name, item ? item : "");
    }
    table->changed = 0;
    free(text);
}

static inline void join(struct table *table, const char *param) {
    if (!table->changed) return;
    printf("PARAM %s", param);
    for (int at = 0, first = 1; at < table->count; at++)
        if (table->values[at]) printf("%c%s=%s", first ? ' ' : ',', table->names[at], table->values[at]), first = 0;
    puts("");
}

/* Bytes, seconds or a count. */
static inline double number(struct table *table, const char *name, double absent) {
    const char *text = get(table, name), *units = "KMGTkmgt", *unit;
    int hours, minutes, seconds;
    char *end;
    if (!text) return absent;
    if (sscanf(text, "%d:%d:%d", &hours, &minutes, &seconds) == 3) return hours * HOUR + minutes * 60 + seconds;
    double value = strtod(text, &end);
    if (*end && (unit = strchr(units, *end))) value *= pow(unit - units < 4 ? 1024 : 1000, (unit - units) % 4 + 1);
    return value;
}

static inline double request(const char *name, double value) {
    char text[40];
    snprintf(text, sizeof text, "%.0f", value);
    put(&hard, name, isinf(value) ? "INFINITY" : text);
    return value;
}

static inline long tasks(void) {
    long span = number(&params, "t_max", 1) - number(&params, "t_min", 1);
    return span / (long)number(&params, "t_step", 1) + 1;
}

static inline int in_group(const char *name) {
    struct group *group = getgrnam(name);
    for (char **member = group ? group->gr_mem : NULL; member && *member; member++)
        if (same(get(&params, "USER"), *member)) return 1;
    return same(get(&params, "GROUP"), name);
}

static inline void verdict(const char *state, const char *format, ...) {
    va_list values;
    if (same(state, "CORRECT")) join(&hard, "l_hard"), join(&soft, "l_soft");
    printf("RESULT STATE %s ", state);
    va_start(values, format);
    vprintf(format, values);
    va_end(values);
    puts("");
}

int main(void) {
    char *line = NULL;
    size_t room = 0;
    while (getline(&line, &room, stdin) > 0) {
        line[strcspn(line, "\n")] = 0;
        char *rest = line, *command = strsep(&rest, " ");
        if (same(command, "QUIT")) break;
        if (same(command, "START")) {
            clear(&params), clear(&env);
            puts("SEND ENV\nSTARTED");
        } else if (same(command, "BEGIN")) {
            split(&hard, "l_hard"), split(&soft, "l_soft"), split(&context, "ac");
            verify();
        } else {
            if (same(command, "ENV")) strsep(&rest, " ");
            char *name = strsep(&rest, " ");
            put(same(command, "ENV") ? &env : &params, name, rest ? rest : "");
        }
        fflush(stdout);
    }
    return 0;
}
