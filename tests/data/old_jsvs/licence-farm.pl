#!/usr/bin/perl
# The server JSV of the licence farm, before examples/licence-farm.
use strict;
use warnings;
use lib "/usr/share/gridengine/util/resources/jsv";
use JSV qw(:ALL);
use POSIX qw(ceil mktime strftime);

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

my %members  = (orion => [qw(gina hal)], vega => [qw(hal)]);
my %tape_out = (vega => 1);
my %licence_of = (simv => "lic_vcs", dc_shell => "lic_dc", calibre => "lic_calibre");
my %owned = `./licence-totals` =~ /"(\w+)": (\d+)/g;
my ($down, $up) = map { mktime(0, 0, $_, 6, 2, 127) } 8, 20;    # maintenance

jsv_on_start(sub { jsv_send_env() });

jsv_on_verify(sub {
    my $user = jsv_get_param("USER");
    my $project = jsv_get_param("P") // "";
    my @projects = grep { grep { $_ eq $user } @{ $members{$_} } } sort keys %members;
    return jsv_reject("Give -P with one of your projects: @projects.") unless grep { $_ eq $project } @projects;

    for my $licence (values %licence_of) {
        my $soft = jsv_sub_get_param("l_soft", $licence) // next;
        jsv_sub_add_param("l_hard", $licence, $soft) if $soft > (request($licence) // -1);
        jsv_sub_del_param("l_soft", $licence);
    }
    my $tool = jsv_get_param("CMDNAME") =~ s{.*/}{}r;
    $tool = (jsv_get_param("CMDARG0") // "") =~ s{.*/}{}r if $tool eq "eda_run";
    if (my $licence = $licence_of{$tool}) {
        jsv_sub_add_param("l_hard", $licence, 1) unless defined request($licence);
    } else {
        $tool = "none";
    }
    if ($tool eq "calibre") {
        my $needed = ceil((jsv_get_param("pe_max") // 1) / 4);
        jsv_sub_add_param("l_hard", "lic_calibre", $needed) if request("lic_calibre") < $needed;
    }
    my $share;
    for my $licence (grep { request($_) } sort values %licence_of) {
        return jsv_reject("The site owns $owned{$licence} of $licence.") if request($licence) > $owned{$licence};
        my $quarter = int($owned{$licence} / 4) || 1;
        $share = $quarter if !$share || $quarter < $share;
    }
    jsv_add_env("LM_LICENSE_FILE", '27000@lic.example') if $share;

    jsv_sub_add_param("l_hard", "h_rt", 4 * 3600) unless defined request("h_rt");
    jsv_set_param("A", "$project.$tool");
    jsv_set_param("p", -100) if !$tape_out{$project} && (jsv_get_param("p") // 0) > -100;

    my $tasks = 1;
    $tasks += int((jsv_get_param("t_max") - jsv_get_param("t_min")) / jsv_get_param("t_step"))
        if jsv_is_param("t_max");
    my $limit = jsv_get_param("tc");
    jsv_set_param("tc", $share) if $share && $tasks > 1 && (!$limit || $limit > $share);

    my $start = my $now = time;
    if ((jsv_get_param("a") // "") =~ /^(\d{4})(\d\d)(\d\d)(\d\d)(\d\d)\.(\d\d)/) {
        my $asked = mktime($6, $5, $4, $3, $2, $1 - 1900);    # the engine sends months from 0
        $start = $asked if $asked > $now;
    }
    my (undef, undef, $hour, $day, $month, $year, $weekday) = localtime $now;
    my $evening = mktime(0, 0, 18, $day, $month, $year);
    if ($tasks > 500 && $weekday >= 1 && $weekday <= 5 && $hour >= 8 && $hour < 18 && $start < $evening) {
        jsv_set_param("a", strftime("%Y%m%d%H%M.%S", localtime($start = $evening)));
    }
    return jsv_reject_wait("Maintenance. Try again later.") if $now >= $down && $now < $up;
    if ($start < $up && $start + request("h_rt") > $down) {
        return jsv_reject(sprintf "Only %d hours are left before maintenance.", ($down - $start) / 3600);
    }
    jsv_log_info("would be rejected, as it has no h_vmem") unless defined request("h_vmem");
    jsv_correct("ok");
});

jsv_main();
