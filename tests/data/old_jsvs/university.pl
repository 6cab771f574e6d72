#!/usr/bin/perl
# The server JSV of the university, before examples/university.
use strict;
use warnings;
use lib "/usr/share/gridengine/util/resources/jsv";
use JSV qw(:ALL);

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

open my $file, "<", "projects.csv" or die "projects.csv: $!";
my (undef, @rows) = map { chomp; [split /,/] } <$file>;
my %project_of = map { @$_ } @rows;
my %groups_of;
while (my ($name, undef, undef, $members) = getgrent) {
    push @{ $groups_of{$_} }, $name for split " ", $members;
}

jsv_on_start(sub { jsv_send_env() });

jsv_on_verify(sub {
    my @groups = (jsv_get_param("GROUP"), sort @{ $groups_of{ jsv_get_param("USER") } || [] });
    if (grep { $_ eq "hpcadmin" } @groups) {
        jsv_log_info("rules skipped for an administrator");
        return jsv_accept("ok");
    }
    my @errors;
    my @projects = grep { defined } map { $project_of{$_} } @groups;
    return jsv_reject("None of your groups has a project.") unless @projects;
    jsv_set_param("P", $projects[0]) unless jsv_is_param("P");
    my $project = jsv_get_param("P");
    push @errors, "You are not in $project, only in @projects." unless grep { $_ eq $project } @projects;

    jsv_sub_add_param("l_hard", "h_rt", 3600) unless defined request("h_rt");
    my $hours = $project eq "teaching" ? 4 : 168;
    push @errors, "The limit is $hours hours." if request("h_rt") > $hours * 3600;
    jsv_sub_add_param("l_hard", "h_vmem", "2G") unless defined request("h_vmem");
    jsv_sub_add_param("l_hard", "h_vmem", "256M") if request("h_vmem") < amount("256M");

    my $pe  = jsv_get_param("pe_name") // "";
    my $min = jsv_get_param("pe_min")  // 1;
    my $max = jsv_get_param("pe_max")  // 1;
    if ($pe eq "smp") {
        if    ($min > 32) { push @errors, "A node has 32 cores." }
        elsif ($max > 32) { jsv_set_param("pe_max", $max = 32) }
        elsif ($max == 1) { jsv_del_param($_) for qw(pe_name pe_min pe_max) }
    }
    if ($pe eq "mpi" && ($min != $max || $min % 32)) {
        my $below = $min - $min % 32 || 32;
        push @errors, "Ask for whole nodes of mpi, such as $below or " . ($below + 32) . " slots.";
    }
    return jsv_reject("@errors") if @errors;

    my $queue = request("h_rt") <= 24 * 3600 ? "short.q" : "long.q";
    $queue = "highmem.q" if $pe ne "mpi" && request("h_vmem") * $max > 128 * 1024**3;
    if (jsv_is_env("QRSH_PORT")) {
        $queue = "inter.q";
        jsv_sub_add_param("l_hard", "h_rt", 8 * 3600) if request("h_rt") > 8 * 3600;
    }
    jsv_set_param("q_hard", $queue);
    jsv_del_param("masterq") if jsv_is_param("masterq");

    if (($pe eq "" || $pe eq "smp") && $min == $max) {
        unless (jsv_is_param("binding_strategy")) {
            jsv_set_param("binding_strategy", "linear_automatic");
            jsv_set_param("binding_type",     "set");
            jsv_set_param("binding_amount",   $min);
        }
        jsv_add_env("OMP_NUM_THREADS", $min) unless jsv_is_env("OMP_NUM_THREADS");
    }
    jsv_set_param("R", "y") if $min >= 16;
    jsv_correct("ok");
});

jsv_main();
