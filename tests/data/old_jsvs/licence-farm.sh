#!/bin/bash
# The server JSV of the licence farm, before examples/licence-farm.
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

totals=$(./licence-totals)
down=$(date -d "2027-03-06 08:00" +%s) up=$(date -d "2027-03-06 20:00" +%s)

jsv_on_verify() {
    case $(jsv_get_param USER) in
    gina) projects="orion" ;;
    hal) projects="orion vega" ;;
    *) projects= ;;
    esac
    project=$(jsv_get_param P)
    case " $projects " in
    *" ${project:-?} "*) ;;
    *) jsv_reject "Give -P with one of your projects: $projects."; return ;;
    esac

    tool=$(jsv_get_param CMDNAME)
    [ "${tool##*/}" = "eda_run" ] && tool=$(jsv_get_param CMDARG0)
    unset jsv_param_CMDARG0  # or the library shows it to the next job
    tool=${tool##*/}
    case $tool in
    simv) own=lic_vcs ;;
    dc_shell) own=lic_dc ;;
    calibre) own=lic_calibre ;;
    *) own= tool=none ;;
    esac
    share= max=$(jsv_get_param pe_max)
    for licence in lic_vcs lic_dc lic_calibre; do
        count=$(jsv_sub_get_param l_hard $licence) soft=$(jsv_sub_get_param l_soft $licence)
        if [ -n "$soft" ]; then
            jsv_sub_del_param l_soft $licence
            [ "$soft" -gt "${count:--1}" ] && count=$soft
        fi
        [ $licence = "$own" ] && : "${count:=1}"
        needed=$(((${max:-1} + 3) / 4))
        [ $tool.$licence = calibre.lic_calibre ] && [ $count -lt $needed ] && count=$needed
        [ -n "$count" ] && jsv_sub_add_param l_hard $licence $count
        [ "${count:-0}" -gt 0 ] || continue
        owned=$(echo "$totals" | sed "s/.*\"$licence\": \([0-9]*\).*/\1/")
        [ $count -le $owned ] || { jsv_reject "The site owns $owned of $licence."; return; }
        [ $((owned / 4)) -lt "${share:-9999}" ] && share=$((owned < 4 ? 1 : owned / 4))
    done
    [ -n "$share" ] && jsv_add_env LM_LICENSE_FILE 27000@lic.example

    time=$(jsv_sub_get_param l_hard h_rt) priority=$(jsv_get_param p)
    [ -n "$time" ] || { time=14400; jsv_sub_add_param l_hard h_rt $time; }
    jsv_set_param A "$project.$tool"
    [ "$project" != "vega" ] && [ "${priority:-0}" -gt -100 ] && jsv_set_param p -100

    tasks=1 last=$(jsv_get_param t_max) limit=$(jsv_get_param tc)
    [ -n "$last" ] && tasks=$(((last - $(jsv_get_param t_min)) / $(jsv_get_param t_step) + 1))
    if [ -n "$share" ] && [ $((tasks > 1 && (${limit:-0} == 0 || ${limit:-0} > share))) -eq 1 ]; then
        jsv_set_param tc $share
    fi

    set -- $(date "+%s %u %k")
    now=$1 start=$1 asked=$(jsv_get_param a)
    if [ -n "$asked" ]; then  # the engine sends months from 0
        asked=$(echo "$asked" | awk '{ printf "%s-%02d-%s %s:%s:%s", substr($0, 1, 4), substr($0, 5, 2) + 1,
            substr($0, 7, 2), substr($0, 9, 2), substr($0, 11, 2), substr($0, 14, 2) }')
        asked=$(date -d "$asked" +%s)
        [ $asked -gt $now ] && start=$asked
    fi
    if [ $((tasks > 500 && $2 <= 5 && $3 >= 8 && $3 < 18)) -eq 1 ] && [ $start -lt "$(date -d 18:00 +%s)" ]; then
        start=$(date -d 18:00 +%s)
        jsv_set_param a "$(date +%Y%m%d1800.00)"
    fi
    if [ $now -ge $down ] && [ $now -lt $up ]; then
        jsv_reject_wait "Maintenance. Try again later."
    elif [ $start -lt $up ] && [ $((start + $(amount $time))) -gt $down ]; then
        jsv_reject "Only $(((down - start) / 3600)) hours are left before maintenance."
    else
        jsv_correct "ok"
    fi
}

jsv_main
