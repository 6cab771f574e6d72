/* The server JSV of the GPU cluster, before examples/gpu-cluster. */
#include "jsv.h"
#include <fnmatch.h>

static int is_listed(const char *type) {
    char name[64];
    int found = 0;
    FILE *file = fopen("gpu_types.json", "r");
    while (fscanf(file, "%*[^\"]\"%63[^\"]\"", name) == 1) found |= same(type, name);
    fclose(file);
    return found;
}

static int may_use(struct table *queues, const char *queue) {
    int named = !queues->count;
    for (int at = 0; at < queues->count; at++) {
        char *pattern = strndup(queues->names[at], strcspn(queues->names[at], "@"));
        named |= !fnmatch(pattern, queue, 0);
        free(pattern);
    }
    return named && (!get(&hard, "qname") || !fnmatch(get(&hard, "qname"), queue, 0));
}

static void verify(void) {
    double min = number(&params, "pe_min", 1), max = number(&params, "pe_max", 1);
    if (!get(&hard, "h_vmem"))
        request("h_vmem", ceil(number(&hard, "mem_free", 4 * GIGA * min) / min / MEGA) * MEGA);
    put(&hard, "mem_free", NULL);
    double memory = number(&hard, "h_vmem", 0);
    if (memory * max > 1024 * GIGA) return verdict("REJECT", "A job may have a terabyte of memory.");
    double time = get(&hard, "h_rt") ? number(&hard, "h_rt", 0) : request("h_rt", 8 * HOUR);
    if (time > 600 && !get(&hard, "s_rt")) request("s_rt", time - 300);

    static struct table queues;
    split(&queues, "q_hard");
    for (int at = 0; at < queues.count && !get(&hard, "gpu"); at++)
        if (same(queues.names[at], "gpu.q") || !fnmatch("gpu.q@*", queues.names[at], 0)) request("gpu", 1);
    if (!get(&hard, "gpu") && may_use(&queues, "gpu.q") && !may_use(&queues, "cpu.q")) request("gpu", 1);
    int gpus = number(&hard, "gpu", 0);
    if (get(&soft, "gpu") || get(&soft, "gpu_type") || (gpus && (soft.count || get(&params, "q_soft"))))
        return verdict("REJECT", "GPU jobs take hard requests only.");
    if (gpus) {
        if (gpus > 4) return verdict("REJECT", "At most %d GPUs.", 4);
        if (max > 8 * gpus) return verdict("REJECT", "At most %d slots.", 8 * gpus);
        if (time > 48 * HOUR) return verdict("REJECT", "At most %d hours.", 48);
        if (!get(&hard, "gpu_type")) put(&hard, "gpu_type", "l40s");
        if (!is_listed(get(&hard, "gpu_type"))) return verdict("REJECT", "There is no such type of GPU.");
        if (get(&env, "CUDA_VISIBLE_DEVICES")) puts("ENV DEL CUDA_VISIBLE_DEVICES");
    } else {
        puts("ENV ADD CUDA_VISIBLE_DEVICES -1");
    }

    double limit = number(&params, "tc", 0);
    if (tasks() > 50000) return verdict("REJECT", "At most %d tasks.", 50000);
    if (tasks() > 100 && (!limit || limit > 100)) printf("PARAM tc %d\n", 100);
    if (same(get(&context, "app"), "java"))
        printf("ENV ADD JAVA_TOOL_OPTIONS -Xmx%.0fm\n", floor(memory * min * 4 / 5 / MEGA));
    for (int at = 0; at < env.count; at++)
        if (!fnmatch("BASH_FUNC_*", env.names[at], 0) || !fnmatch("*_TOKEN", env.names[at], 0))
            printf("ENV DEL %s\n", env.names[at]);

    const char *cwd = get(&params, "cwd"), *queue = gpus ? "gpu.q" : "cpu.q";
    if (cwd && !fnmatch("/data/phi", cwd, FNM_LEADING_DIR)) {
        if (!in_group("phi")) return verdict("REJECT", "Only the group phi may work there.");
        queue = "secure.q";
    }
    printf("PARAM q_hard %s\n", queue);
    if (get(&params, "masterq")) puts("PARAM masterq");
    verdict("CORRECT", "ok");
}
