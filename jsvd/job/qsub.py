"""A qsub, qrsh or qlogin command line, read into the job that Grid Engine would send a JSV."""

import re
from collections.abc import Sequence

from jsvd.job.dialect import OCS, UNKNOWN_ENGINE, Dialect
from jsvd.job.draft import Draft
from jsvd.job.qmaster import NO_BINDING, at_qmaster, in_engine_order, refusal
from jsvd.job.qsub_dialect import ONLY_OCS
from jsvd.job.qsub_options import Option, OptionReader, QsubError
from jsvd.job.qsub_request import ESCAPES, ClientJob, Submitter, full_date
from jsvd.job.resources import Resources

__all__ = ["HOST", "QRSH_PORT", "QmasterRefusal", "QsubError", "Submitter", "full_date", "parse_qsub"]

HOST = "localhost"  # stands in for the submit host
QRSH_PORT = f"{HOST}:0"
_UNNAMED = {"qsub": "STDIN", "qrsh": "QRLOGIN", "qlogin": "QLOGIN", "qsh": "INTERACTIVE"}
_NOT_FOR_BATCH = frozenset(("X", "display", "inherit", "noshell", "nostdin", "suspend_remote", "verbose"))
_NEEDS_A_COMMAND = frozenset(("cwd", "wd", "display", "notify", "h", "hold_jid", "hold_jid_ad"))
# What stands where the script should, after a stray space or a dash that a word processor made.
_NO_SCRIPT = re.compile(r"(?i)[0-9.:]+(?:[kmgt]i?b?)?|[kmgt]i?b|[KMGT]|[^/]*=.*|[,\u2010-\u2015\u2212].*")


class QmasterRefusal(QsubError):
    """A job that qmaster refuses before its JSV sees it. `draft` is the job as it would have been."""

    draft: Draft


def parse_qsub(
    argv: Sequence[str], who: Submitter, resources: Resources, dialect: Dialect = UNKNOWN_ENGINE
) -> Draft:
    """The job of `argv`, which may begin with the client's name. A missing script has no options."""
    client = "qsub"
    if argv and argv[0].rpartition("/")[2] in _UNNAMED:
        client, argv = argv[0].rpartition("/")[2], argv[1:]
    options, command = _read_options(client, argv, who, dialect)
    names = {option.name for option in options}
    if dialect is UNKNOWN_ENGINE and not names.isdisjoint(ONLY_OCS):
        dialect = OCS
    if "scope" in names and "masterq" in names:
        raise QsubError("-masterq cannot be mixed with -scope: write -scope master -q.")
    job = ClientJob(who, resources, dialect)
    for option in sorted(options, key=lambda option: option.name == "V"):  # -V comes last, and overrides -v
        job.add(option)
    given = job.params()
    if dialect.scopes and "masterq" in names:  # -q is then for the other tasks
        given = {f"slave_{name}" if name in ("q_hard", "q_soft") else name: given[name] for name in given}

    params = {"VERSION": "1.0", "CONTEXT": "client", "CLIENT": client, "USER": who.user, "GROUP": who.group}
    params |= _command(client, command) | {"M": f"{who.user}@{HOST}"}
    params |= (NO_BINDING if dialect.binding_options else {}) | given
    env = job.env
    if client != "qsub":
        env = ({"TERM": who.environ["TERM"]} if "TERM" in who.environ else {}) | env
        _make_interactive(params, env, names, command, who, dialect)
    elif dialect.qsub.qsub_sets_term:
        env = {"TERM": ""} | env

    problem = None
    if who.side == "server":
        env = {name: value for name, value in env.items() if name not in dialect.qsub.removed_variables}
        problem = refusal(params, "t" in names, who.complexes or resources, dialect)
        params = at_qmaster(params, who.complexes or resources, dialect)
    draft = Draft(in_engine_order(params, dialect), env, resources, dialect)
    if problem:
        error = QmasterRefusal(problem)
        error.draft = draft
        raise error
    return draft


def _read_options(
    client: str, argv: Sequence[str], who: Submitter, dialect: Dialect
) -> tuple[list[Option], list[str]]:
    """The options in force, the script's first, and the command. `--` stands for a script on stdin."""
    reader = OptionReader(dialect, who.read_file, who.note)
    options, command = reader.line(argv)
    given = {option.name: option.values for option in options}
    if client == "qrsh" and command and "b" not in given:
        options.append(Option("b", given.setdefault("b", ["y"]), "hard", ""))
    has_script = bool(command) and command[0] not in ("-", "--")
    _check_client(client, given.keys() - {"b"} if has_script else set(given), has_script, dialect)
    if given.get("b", ["n"])[0][:1] in ("y", "Y"):
        if not has_script:
            raise QsubError("-b y needs a command.")
    elif has_script or who.script is not None:
        text = who.read_file(command[0]) if who.script is None else who.script
        if text is None and _NO_SCRIPT.fullmatch(command[0]):
            advice = "Write -l name=value,name=value with no spaces, and each option with a plain -."
            raise QsubError(f"qsub would take {command[0][:80]!r} for the script, and not find it. {advice}")
        if text and (prefix := given.get("C", ["#$"])[0]):
            own = list(reader.file(text, prefix))
            # The line's -q replaces the script's; other lists add up. qrsh drops what it has no use for.
            queues = [at for at, one in enumerate(own) if one.name == "q" and "q" in given]
            replaced = set(queues[:1] if dialect.qsub.replaces_one_q else queues)
            dropped = () if client == "qsub" else dialect.qsub.batch_only
            options[:0] = [
                one for at, one in enumerate(own) if at not in replaced and one.name not in dropped
            ]
    for name in dialect.qsub.only_once & given.keys() if client == "qsub" else ():
        if sum(option.name == name for option in options) > 1:
            raise QsubError(f"This engine takes -{name} only once, the script included.")
    cleared = max((at for at, option in enumerate(options) if option.name == "clear"), default=0)
    kept = [one for one in options[:cleared] if one.name in dialect.qsub.read_early]
    return kept + options[cleared:], command


def _check_client(client: str, names: set[str], has_command: bool, dialect: Dialect) -> None:
    if not dialect.family:  # Univa's clients take more
        return
    lacking = _NOT_FOR_BATCH if client == "qsub" else dialect.qsub.batch_only
    if client == "qlogin" and has_command:
        raise QsubError("qlogin takes no command: use qrsh.")
    if client == "qrsh" and not has_command and (wrong := names & _NEEDS_A_COMMAND):
        raise QsubError(f"qrsh takes -{min(wrong)} only with a command.")
    if client in ("qrsh", "qlogin"):
        lacking |= {"S"} | (dialect.qsub.not_for_qlogin if client == "qlogin" else set())
    if wrong := names & lacking:
        raise QsubError(f"{client} does not take -{min(wrong)}.")


def _command(client: str, command: list[str]) -> dict[str, str]:
    has_script = bool(command) and command[0] not in ("-", "--")
    script = command[0] if has_script else "STDIN" if client == "qsub" else "NONE"
    program = script if client == "qsub" else re.split(r"[\s;]", script)[0]
    args = [] if client == "qrsh" else command[1:]  # qrsh sends them in a variable
    params = {"CMDNAME": script, "CMDARGS": str(len(args))}
    params |= {f"CMDARG{index}": arg for index, arg in enumerate(args)}
    return params | {"N": program.rpartition("/")[2] if has_script else _UNNAMED[client]}


def _make_interactive(
    params: dict[str, str],
    env: dict[str, str],
    names: set[str],
    command: list[str],
    who: Submitter,
    dialect: Dialect,
) -> None:
    client = params["CLIENT"]
    for stream in ("o", "e"):
        if stream not in params or not dialect.qsub.qrsh_takes_paths:
            params[stream] = "/dev/null"
    if "noshell" in names and dialect.qsub.qrsh_sends_noshell:
        params["shell"] = "n"
    if client == "qsh" and "DISPLAY" in who.environ:
        env.setdefault("DISPLAY", who.environ["DISPLAY"])
    if "DISPLAY" in env and client != "qlogin" and who.side == "client":
        params["display"] = env["DISPLAY"]
    if "X" in names:
        env["SGE_X11_FORWARD"] = "1"
    env["QRSH_PORT"] = QRSH_PORT
    if client == "qrsh" and "b" in params:
        env["QRSH_COMMAND"] = "\udcff".join(command).translate(ESCAPES)  # the byte 255 separates the words
