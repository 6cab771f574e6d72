#!/bin/bash
# The server JSV of the GPU cluster, before examples/gpu-cluster.
. /usr/share/gridengine/util/resources/jsv/jsv_include.sh
set -f  # or the library takes -q 'g*' for the names of files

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

may_use() {
    local asked entry qname=$(jsv_sub_get_param l_hard qname)
    IFS=, read -ra asked <<<"$(jsv_get_param q_hard)"
    for entry in "${asked[@]:-*}"; do
        [[ $1 == ${entry%@*} && $1 == ${qname:-*} ]] && return 0
    done
    return 1
}

jsv_on_start() {
    jsv_send_env
}

jsv_on_verify() {
    min=$(jsv_get_param pe_min) max=$(jsv_get_param pe_max) errors=
    : "${min:=1}" "${max:=1}"
    memory=$(jsv_sub_get_param l_hard h_vmem) total=$(jsv_sub_get_param l_hard mem_free)
    if [ -z "$memory" ]; then
        memory=4G
        [ -n "$total" ] && memory=$((($(amount $total) + min * 1048576 - 1) / (min * 1048576)))M
        jsv_sub_add_param l_hard h_vmem $memory
    fi
    [ -n "$total" ] && jsv_sub_del_param l_hard mem_free
    memory=$(amount $memory)
    [ "$memory" -le $(($(amount 1T) / max)) ] || { jsv_reject "A job may have 1T of memory."; return; }

    time=$(jsv_sub_get_param l_hard h_rt)
    [ -n "$time" ] || { time=28800; jsv_sub_add_param l_hard h_rt $time; }
    if [ "$(amount $time)" -gt 600 ] && [ -z "$(jsv_sub_get_param l_hard s_rt)" ]; then
        [ $time = INFINITY ] && warning=$time || warning=$(($(amount $time) - 300))
        jsv_sub_add_param l_hard s_rt $warning
    fi

    gpus=$(jsv_sub_get_param l_hard gpu) soft=$(jsv_get_param l_soft)
    case ",$(jsv_get_param q_hard)," in
    *,gpu.q[,@]*) [ -n "$gpus" ] || { gpus=1; jsv_sub_add_param l_hard gpu 1; } ;;
    esac
    if [ -z "$gpus" ] && may_use gpu.q && ! may_use cpu.q; then
        gpus=1
        jsv_sub_add_param l_hard gpu 1
    fi
    case ",$soft" in *,gpu=* | *,gpu_type=*) errors="GPU jobs take hard requests only." ;; esac
    if [ "${gpus:-0}" -gt 0 ]; then
        queue=gpu.q
        [ -n "$soft$(jsv_get_param q_soft)" ] && errors="GPU jobs take hard requests only."
        [ $gpus -gt 4 ] && errors="$errors At most 4 GPUs."
        [ $max -gt $((8 * gpus)) ] && errors="$errors At most $((8 * gpus)) slots."
        [ "$(amount $time)" -gt $((48 * 3600)) ] && errors="$errors At most 48 hours."
        type=$(jsv_sub_get_param l_hard gpu_type)
        [ -n "$type" ] || { type=l40s; jsv_sub_add_param l_hard gpu_type $type; }
        grep -qF "\"$type\"" gpu_types.json || errors="$errors There is no such type of GPU."
        jsv_del_env CUDA_VISIBLE_DEVICES
    else
        queue=cpu.q
        jsv_add_env CUDA_VISIBLE_DEVICES -1
        unset jsv_env_CUDA_VISIBLE_DEVICES  # or the library shows it to the next job
    fi
    [ -z "$errors" ] || { jsv_reject "$errors"; return; }

    last=$(jsv_get_param t_max)
    if [ -n "$last" ]; then
        tasks=$(((last - $(jsv_get_param t_min)) / $(jsv_get_param t_step) + 1)) limit=$(jsv_get_param tc)
        [ $tasks -le 50000 ] || { jsv_reject "At most 50000 tasks."; return; }
        [ $((tasks > 100 && (${limit:-0} == 0 || ${limit:-0} > 100))) -eq 1 ] && jsv_set_param tc 100
    fi
    if [ "$(jsv_sub_get_param ac app)" = "java" ]; then
        jsv_add_env JAVA_TOOL_OPTIONS "-Xmx$((memory * min * 4 / 5 / 1048576))m"
    fi
    for name in $__jsv_all_envs; do
        case $name in BASH_FUNC_* | *_TOKEN) jsv_del_env "$name" ;; esac
    done

    case "$(jsv_get_param cwd)/" in
    /data/phi/*)
        queue=secure.q
        case " $(jsv_get_param GROUP) $(id -Gn "$(jsv_get_param USER)" 2>/dev/null) " in
        *" phi "*) ;;
        *) jsv_reject "Only the group phi may work there."; return ;;
        esac
        ;;
    esac
    jsv_set_param q_hard $queue
    [ "$(jsv_is_param masterq)" = true ] && jsv_set_param masterq ""
    jsv_correct "ok"
}

jsv_main
