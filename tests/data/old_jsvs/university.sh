#!/bin/bash
# The server JSV of the university, before examples/university.
. /usr/share/gridengine/util/resources/jsv/jsv_include.sh

# Bytes or seconds. INFINITY is a number that is over every limit, and can still be multiplied.
amount() {
    awk -v text="$1" 'BEGIN {
        n = text + 0; unit = substr(text, length(text))
        if (split(text, part, ":") == 3) n = part[1] * 3600 + part[2] * 60 + part[3]
        if (index("KMGT", unit)) n *= 1024 ^ index("KMGT", unit)
        if (index("kmgt", unit)) n *= 1000 ^ index("kmgt", unit)
        printf "%.0f", text == "INFINITY" ? 2 ^ 48 : n
    }'
}

jsv_on_start() {
    jsv_send_env
}

jsv_on_verify() {
    user=$(jsv_get_param USER)
    groups="$(jsv_get_param GROUP) $(id -Gn "$user" 2>/dev/null | tr ' ' '\n' | sort)"
    projects= errors=
    for group in $groups; do
        if [ "$group" = "hpcadmin" ]; then
            jsv_log_info "rules skipped for an administrator"
            jsv_accept "ok"
            return
        fi
        projects="$projects $(awk -F, -v group="$group" 'NR > 1 && $1 == group { print $2 }' projects.csv)"
    done
    set -- $projects
    [ $# -gt 0 ] || { jsv_reject "None of your groups has a project."; return; }
    project=$(jsv_get_param P)
    [ -n "$project" ] || { project=$1; jsv_set_param P "$project"; }
    case " $* " in *" $project "*) ;; *) errors="You are not in $project, only in $*." ;; esac

    time=$(jsv_sub_get_param l_hard h_rt)
    [ -n "$time" ] || { time=3600; jsv_sub_add_param l_hard h_rt $time; }
    time=$(amount $time) hours=168
    [ "$project" = "teaching" ] && hours=4
    [ "$time" -gt $((hours * 3600)) ] && errors="$errors The limit is $hours hours."
    memory=$(jsv_sub_get_param l_hard h_vmem)
    [ -n "$memory" ] || { memory=2G; jsv_sub_add_param l_hard h_vmem $memory; }
    [ "$(amount $memory)" -ge "$(amount 256M)" ] || { memory=256M; jsv_sub_add_param l_hard h_vmem $memory; }

    pe=$(jsv_get_param pe_name) min=$(jsv_get_param pe_min) max=$(jsv_get_param pe_max)
    : "${min:=1}" "${max:=1}"
    if [ "$pe" = "smp" ]; then
        if [ $min -gt 32 ]; then
            errors="$errors A node has 32 cores."
        elif [ $max -gt 32 ]; then
            max=32
            jsv_set_param pe_max $max
        elif [ $max -eq 1 ]; then
            for name in pe_name pe_min pe_max; do jsv_set_param $name ""; done
        fi
    elif [ "$pe" = "mpi" ] && [ $((min != max || min % 32)) -eq 1 ]; then
        errors="$errors Ask for whole nodes of 32 slots, such as $((min / 32 * 32 + 32))."
    fi
    [ -z "$errors" ] || { jsv_reject "$errors"; return; }

    queue=long.q
    [ "$time" -le $((24 * 3600)) ] && queue=short.q
    [ "$pe" != "mpi" ] && [ "$(amount $memory)" -gt $(($(amount 128G) / max)) ] && queue=highmem.q
    if [ "$(jsv_is_env QRSH_PORT)" = true ]; then
        queue=inter.q
        [ "$time" -gt $((8 * 3600)) ] && jsv_sub_add_param l_hard h_rt $((8 * 3600))
    fi
    jsv_set_param q_hard $queue
    [ "$(jsv_is_param masterq)" = true ] && jsv_set_param masterq ""

    if [ "${pe:-smp}" = "smp" ] && [ $min -eq $max ]; then
        if [ "$(jsv_is_param binding_strategy)" = false ]; then
            jsv_set_param binding_strategy linear_automatic
            jsv_set_param binding_type set
            jsv_set_param binding_amount $min
        fi
        if [ "$(jsv_is_env OMP_NUM_THREADS)" = false ]; then
            jsv_add_env OMP_NUM_THREADS $min
            unset jsv_env_OMP_NUM_THREADS  # or the library shows it to the next job
        fi
    fi
    [ $min -ge 16 ] && jsv_set_param R y
    jsv_correct "ok"
}

jsv_main
