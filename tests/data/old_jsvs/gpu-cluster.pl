#!/usr/bin/perl
# The server JSV of the GPU cluster, before examples/gpu-cluster.
use strict;
use warnings;
use lib "/usr/share/gridengine/util/resources/jsv";
use JSV qw(:ALL);
use POSIX qw(ceil floor);

sub amount {
    my ($text) = @_;
    my %unit = (K => 1024, M => 1024**2, G => 1024**3, T => 1024**4, k => 1e3, m => 1e6, g => 1e9, t => 1e12);
    return 9**9**9 if uc $text eq "INFINITY";
    return $1 * 3600 + $2 * 60 + $3 if $text =~ /^(\d+):(\d+):(\d+)$/;
    return $text =~ /^([\d.]+)([KMGTkmgt])$/ ? $1 * $unit{$2} : $text;
}

sub request {
    my $text = jsv_sub_get_param("l_hard", $_[0]);
    return defined $text ? amount($text) : undef;
}

sub matches {
    my ($pattern, $name) = @_;
    $pattern = join ".*", map { quotemeta } split /\*/, $pattern, -1;
    return $name =~ /^$pattern$/;
}

sub may_use {
    my ($queue) = @_;
    my @asked = map { s/@.*//r } keys %{ jsv_get_param("q_hard") || {} };
    return 0 if @asked && !grep { matches($_, $queue) } @asked;
    return matches(jsv_sub_get_param("l_hard", "qname") // "*", $queue);
}

open my $file, "<", "gpu_types.json" or die "gpu_types.json: $!";
my @types = join("", <$file>) =~ /"(\w+)"/g;
my %groups_of;
while (my ($name, undef, undef, $members) = getgrent) {
    push @{ $groups_of{$_} }, $name for split " ", $members;
}

jsv_on_start(sub { jsv_send_env() });

jsv_on_verify(sub {
    my $min = jsv_get_param("pe_min") // 1;
    my $max = jsv_get_param("pe_max") // 1;
    my $memory = request("h_vmem");
    unless (defined $memory) {
        my $total = request("mem_free");
        $memory = defined $total ? ceil($total / $min / 1024**2) * 1024**2 : amount("4G");
        jsv_sub_add_param("l_hard", "h_vmem", $memory / 1024**2 . "M");
    }
    return jsv_reject("A job may have 1T of memory.") if $memory * $max > amount("1T");
    jsv_sub_del_param("l_hard", "mem_free") if defined request("mem_free");

    jsv_sub_add_param("l_hard", "h_rt", 8 * 3600) unless defined request("h_rt");
    my $time = request("h_rt");
    if ($time > 600 && !defined request("s_rt")) {
        jsv_sub_add_param("l_hard", "s_rt", $time == 9**9**9 ? "INFINITY" : $time - 300);
    }

    my $wants_queue = grep { /^gpu\.q(@|$)/ } keys %{ jsv_get_param("q_hard") || {} };
    $wants_queue ||= may_use("gpu.q") && !may_use("cpu.q");
    jsv_sub_add_param("l_hard", "gpu", 1) if $wants_queue && !defined request("gpu");
    my $gpus = request("gpu") // 0;
    my $soft = jsv_get_param("l_soft") || {};
    my @errors;
    push @errors, "GPU jobs take hard requests only."
        if exists $soft->{gpu} || exists $soft->{gpu_type} || $gpus && (%$soft || jsv_is_param("q_soft"));
    if ($gpus) {
        push @errors, "At most 4 GPUs."                if $gpus > 4;
        push @errors, "At most " . 8 * $gpus . " slots." if $max > 8 * $gpus;
        push @errors, "At most 48 hours."              if $time > 48 * 3600;
        jsv_sub_add_param("l_hard", "gpu_type", "l40s") unless jsv_sub_is_param("l_hard", "gpu_type");
        my $type = jsv_sub_get_param("l_hard", "gpu_type");
        push @errors, "The types of GPU are @types." unless grep { $_ eq $type } @types;
        jsv_del_env("CUDA_VISIBLE_DEVICES") if jsv_is_env("CUDA_VISIBLE_DEVICES");
    } else {
        jsv_add_env("CUDA_VISIBLE_DEVICES", -1);
    }
    return jsv_reject("@errors") if @errors;

    if (jsv_is_param("t_max")) {
        my $tasks = int((jsv_get_param("t_max") - jsv_get_param("t_min")) / jsv_get_param("t_step")) + 1;
        return jsv_reject("At most 50000 tasks.") if $tasks > 50_000;
        my $limit = jsv_get_param("tc");
        jsv_set_param("tc", 100) if $tasks > 100 && (!$limit || $limit > 100);
    }
    if ((jsv_sub_get_param("ac", "app") // "") eq "java") {
        jsv_add_env("JAVA_TOOL_OPTIONS", "-Xmx" . floor($memory * $min * 4 / 5 / 1024**2) . "m");
    }
    my %env = jsv_get_env_hash();
    jsv_del_env($_) for grep { /^BASH_FUNC_/ || /_TOKEN$/ } keys %env;

    my $queue = $gpus ? "gpu.q" : "cpu.q";
    if ((jsv_get_param("cwd") // "") =~ m{^/data/phi(/|$)}) {
        my @groups = (jsv_get_param("GROUP"), @{ $groups_of{ jsv_get_param("USER") } || [] });
        return jsv_reject("Only the group phi may work there.") unless grep { $_ eq "phi" } @groups;
        $queue = "secure.q";
    }
    jsv_set_param("q_hard", $queue);
    jsv_del_param("masterq") if jsv_is_param("masterq");
    jsv_correct("ok");
});

jsv_main();
