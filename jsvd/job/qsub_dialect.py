"""How each engine's qsub reads a line, and how the job is then spelt for a JSV. A part of its Dialect."""

from dataclasses import dataclass, replace


def _options(text: str) -> frozenset[str]:
    return frozenset(text.split())


_COMMON = _options(
    "@ A C M N P R S V a ac ar b c ckpt clear cwd dc display dl e h hard hold_jid hold_jid_ad i inherit j js "
    "jsv l m masterq noshell nostdin notify now o p pe pty q r sc shell soft suspend_remote sync t tc terse "
    "u v verbose verify w wd"
)
BINDING_OPTIONS = (
    *("bamount", "bfilter", "binstance", "bsort", "bstart"),
    *("bstop", "bstrategy", "btype", "bunit"),
)
"""Open Cluster Scheduler 9.1 has these in place of -binding. Each is a parameter too."""
_BINDING = frozenset(BINDING_OPTIONS)
ONLY_OCS = _options("X dept ectx scope") | _BINDING
# Univa's and Altair's own options, with the number of values of each. What they do to a job is not known.
ONLY_UNIVA = {"adds": 3, "mods": 3, "clears": 2} | dict.fromkeys(
    _options("bgio clearp jc masterl mbind petask rdi rou si tcon umask xd xd_run_as_image_user xdv"), 1
)


@dataclass(frozen=True, slots=True, eq=False)
class QsubDialect:
    """The defaults are for an engine that is not known. It takes what any engine takes, and spells a job
    as Son of Grid Engine does."""

    options: frozenset[str] = _COMMON | ONLY_OCS | {"binding", "par", *ONLY_UNIVA}
    has_more_options: bool = False
    """It may have options that are not listed, so none is refused."""
    order: str = (
        "a ac ar A b c_interval c_occasion ckpt cwd dl e hold_jid hold_jid_ad h i j js l_hard l_soft m M "
        "masterq notify N o P p tc binding pe_name pe_min pe_max q_hard q_soft R r shell S "
        "t_min t_max t_step w display"
    )
    """The order of the parameters after the arguments. `binding` stands for all of a binding's."""
    times_in_seconds: bool = True
    """qmaster sends `h_rt=1:00:00` as `h_rt=3600`."""
    sorts_to_verify: bool = False
    """With -w, qmaster sends the resources in the order of their names."""
    stdout_separator: str = ""
    """What stands between the paths of `-o a,host:b`."""
    removed_variables: frozenset[str] = frozenset()
    """qmaster takes these out of a job, unless it is configured not to."""
    batch_only: frozenset[str] = _options("C a c ckpt dl i r shell sync t tc terse u")
    """The options that qrsh, qlogin and qsh lack."""
    not_for_qlogin: frozenset[str] = _options("b cwd display h hold_jid hold_jid_ad notify wd")
    checkpoint_occasions: str = "msxrn"
    """The letters of -c that are sent, in their order."""
    counts_days: bool = False
    """The interval of -c is sent as days:hours:minutes:seconds."""
    names_are_plain: bool = False
    """qmaster refuses a space, or anything beyond ASCII, in a job's name or account."""
    binds_slots: bool = True
    """It takes `-binding linear:slots`."""
    read_early: frozenset[str] = frozenset()
    """The options that -clear leaves in force."""
    only_once: frozenset[str] = frozenset()
    """The options that qsub, unlike qrsh, refuses to take twice for one job."""
    replaces_one_q: bool = False
    """A -q on the command line replaces only the first of the script's."""
    qsub_sets_term: bool = False
    """Each batch job has the variable TERM, empty unless it is passed."""
    qrsh_takes_paths: bool = False
    """qrsh sends its -o and -e, and not /dev/null."""
    qrsh_sends_noshell: bool = True


ANY_QSUB = QsubDialect()
SOGE_QSUB = QsubDialect(
    _COMMON | {"binding"},
    names_are_plain=True,
    qsub_sets_term=True,
    not_for_qlogin=ANY_QSUB.not_for_qlogin | {"v", "V"},
)
UNIVA_QSUB = QsubDialect(_COMMON | {"binding", "par", *ONLY_UNIVA}, has_more_options=True)
OCS_9_0_QSUB = QsubDialect(
    _COMMON | {"binding", "dept", "scope"},
    order="a ac ar A b c_interval c_occasion ckpt cwd dl hold_jid hold_jid_ad h j js l_hard l_soft "
    "master_l_hard slave_l_hard m M notify N o e i S P p tc binding pe_name pe_min pe_max q_hard q_soft "
    "masterq slave_q_hard R r shell t_min t_max t_step w display",
    stdout_separator=",",
    removed_variables=_options(
        "LD_PRELOAD LD_LIBRARY_PATH LD_LIBRARY_PATH_32 LD_LIBRARY_PATH_64 LIBPATH SHLIB_PATH "
        "DYLD_LIBRARY_PATH LD_ORIGIN_PATH LD_CONFIG"
    ),
    batch_only=ANY_QSUB.batch_only | {"dept"},
    checkpoint_occasions="msxn",
    counts_days=True,
    binds_slots=False,
    read_early=_options("b shell t tc") | _BINDING,
    only_once=_options("binding t") | _BINDING,
    replaces_one_q=True,
    qrsh_takes_paths=True,
    qrsh_sends_noshell=False,
)
OCS_9_1_QSUB = replace(
    OCS_9_0_QSUB,
    options=_COMMON | _BINDING | {"dept", "par", "scope"},
    batch_only=ANY_QSUB.batch_only,
    replaces_one_q=False,
)
OCS_9_2_QSUB = replace(
    OCS_9_1_QSUB, options=OCS_9_1_QSUB.options | ONLY_OCS, times_in_seconds=False, sorts_to_verify=True
)
OCS_QSUB = replace(OCS_9_2_QSUB, options=OCS_9_2_QSUB.options | {"binding"}, binds_slots=True)  # any version
