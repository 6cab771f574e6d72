/* The server JSV of the university, before examples/university. */
#include "jsv.h"

static void verify(void) {
    const char *project = get(&params, "P"), *pe = get(&params, "pe_name");
    char group[64], owned[64], first[64] = "";
    int is_member = 0;
    if (in_group("hpcadmin")) return verdict("ACCEPT", "ok");
    FILE *file = fopen("projects.csv", "r"); /* sorted by group, under a header */
    for (int row = 0; fscanf(file, " %63[^,],%63s", group, owned) == 2; row++) {
        if (!row || !in_group(group)) continue;
        if (!*first || same(get(&params, "GROUP"), group)) strcpy(first, owned);
        is_member |= same(project, owned);
    }
    fclose(file);
    if (!*first) return verdict("REJECT", "None of your groups has a project.");
    if (project && !is_member) return verdict("REJECT", "You are not in %s. Try %s.", project, first);
    if (!project) printf("PARAM P %s\n", project = first);

    double time = get(&hard, "h_rt") ? number(&hard, "h_rt", 0) : request("h_rt", HOUR);
    int hours = same(project, "teaching") ? 4 : 168;
    if (time > hours * HOUR) return verdict("REJECT", "The limit is %d hours.", hours);
    double memory = get(&hard, "h_vmem") ? number(&hard, "h_vmem", 0) : request("h_vmem", 2 * GIGA);
    if (memory < 256 * MEGA) memory = request("h_vmem", 256 * MEGA);

    int min = number(&params, "pe_min", 1), max = number(&params, "pe_max", 1);
    if (same(pe, "smp")) {
        if (min > 32) return verdict("REJECT", "A node has 32 cores.");
        if (max > 32) printf("PARAM pe_max %d\n", max = 32);
        if (max == 1) puts("PARAM pe_name\nPARAM pe_min\nPARAM pe_max");
    } else if (same(pe, "mpi") && (min != max || min % 32)) {
        return verdict("REJECT", "Ask for whole nodes, such as %d slots.", min / 32 * 32 + 32);
    }

    const char *queue = time <= 24 * HOUR ? "short.q" : "long.q";
    if (!same(pe, "mpi") && memory * max > 128 * GIGA) queue = "highmem.q";
    if (get(&env, "QRSH_PORT")) {
        queue = "inter.q";
        if (time > 8 * HOUR) request("h_rt", 8 * HOUR);
    }
    printf("PARAM q_hard %s\n", queue);
    if (get(&params, "masterq")) puts("PARAM masterq");

    if ((!pe || same(pe, "smp")) && min == max) {
        if (!get(&params, "binding_strategy"))
            printf("PARAM binding_strategy linear_automatic\nPARAM binding_type set\nPARAM binding_amount %d\n", min);
        if (!get(&env, "OMP_NUM_THREADS")) printf("ENV ADD OMP_NUM_THREADS %d\n", min);
    }
    if (min >= 16) puts("PARAM R y");
    verdict("CORRECT", "ok");
}
