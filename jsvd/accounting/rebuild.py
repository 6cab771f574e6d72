"""Rebuilds a job from its accounting records, as a server JSV would have seen it. No I/O."""

import contextlib
import functools
import re
from datetime import datetime
from typing import TYPE_CHECKING

from jsvd.accounting.records import BAD_REQUEST, Run, Unusable
from jsvd.job.dialect import OCS, OCS_9_0, Dialect
from jsvd.job.draft import Draft
from jsvd.job.errors import BadRequest
from jsvd.job.qmaster import NO_BINDING, REQUEST_LISTS, in_engine_order
from jsvd.job.qsub import HOST, QRSH_PORT, QmasterRefusal, QsubError, Submitter, parse_qsub
from jsvd.job.resources import Resources

if TYPE_CHECKING:
    from jsvd.accounting.jobs import EndedJob

# The options of a category that are qsub's own, and how many values each takes.
_OPTIONS = {"-soft": 0, "-hard": 0, "-pe": 2} | {f"-{name}": 1 for name in NO_BINDING}
_OPTIONS |= dict.fromkeys(("-l", "-q", "-masterq", "-ckpt", "-ar", "-scope"), 1)
# The job parameters that those options set, besides a binding's.
_IN_CATEGORY = re.compile("(master_|slave_)?[lq]_(hard|soft)|masterq|pe_(name|min|max)|ckpt|ar")
_QUOTED_FOR = re.compile(r"[\s*?\[\]]")


def recorded_words(line: str) -> list[str]:
    """The words of a recorded command line. This is not a shell's quoting: the engine puts ' around a word
    with white space or a wildcard in it, and escapes nothing, so `it's` stands as it is."""
    pieces, words, at = line.split(" "), [], 0
    last_closing = max((at for at, piece in enumerate(pieces) if piece.endswith("'")), default=-1)
    while at < len(pieces):
        end = at
        if pieces[at].startswith("'") and at <= last_closing:
            end += pieces[at] == "'" and at < last_closing
            while not pieces[end].endswith("'"):
                end += 1
        word = " ".join(pieces[at : end + 1])
        is_quoted = word[:1] == word[-1:] == "'" and _QUOTED_FOR.search(word)
        words.append(word[1:-1] if is_quoted else word)
        at = end + 1
    return words


class Rebuilder:
    def __init__(self, resources: Resources, dialect: Dialect) -> None:
        self._resources, self._dialect = resources, dialect
        self._cached_requests = functools.lru_cache(8192)(self._requests)

    def requests(self, category: str) -> dict[str, str]:
        """The job parameters that a category sets. Raises Unusable."""
        return self._cached_requests(category) if len(category) < 1000 else self._requests(category)

    def _parse(self, argv: list[str], dialects: tuple[Dialect, ...], when: float = 0) -> Draft:
        """In the first dialect that has its options, since records outlive an upgrade of the engine."""
        who = Submitter("", "", datetime.fromtimestamp(when))
        try:
            return parse_qsub(argv, who, self._resources, dialects[0])
        except QmasterRefusal as error:  # the job did run, and the line is not all of it
            return error.draft
        except QsubError:
            if len(dialects) == 1:
                raise
            return self._parse(argv, dialects[1:], when)

    def _requests(self, category: str) -> dict[str, str]:
        words, argv = category.split(), []
        for at, word in enumerate(words):
            if (count := _OPTIONS.get(word)) is not None:
                argv += words[at : at + 1 + count]
        try:
            draft = self._parse(argv, (self._dialect, OCS))
            for param in REQUEST_LISTS:
                for name, (_, value) in draft.requests(param).items():
                    self._resources.read(name, value)
        except (QsubError, BadRequest):
            raise Unusable(BAD_REQUEST) from None
        bound = NO_BINDING if "-bamount" in argv else ()
        return {
            name: value for name, value in draft.sent.items() if name in bound or _IN_CATEGORY.fullmatch(name)
        }

    def job(
        self, run: "Run | EndedJob", tasks: range | None
    ) -> tuple[dict[str, str], dict[str, str], Dialect]:
        """Its parameters, variables and dialect. For an array, `tasks` covers the tasks that ran."""
        params = {"VERSION": "1.0", "CMDNAME": run.name or "STDIN", "CMDARGS": "0"}
        env = {"QRSH_PORT": QRSH_PORT} if " -I y " in f" {run.category} " else {}
        if tasks and tasks != range(1, 2):
            params |= {"t_min": str(tasks[0]), "t_max": str(tasks[-1]), "t_step": str(tasks.step)}
        requests, dialect = self.requests(run.category), self._dialect
        if dialect.family != "ocs" and (run.command_line or "-scope " in run.category):
            dialect = OCS
        if run.command_line:
            words = recorded_words(run.command_line)
            # -binding shows 9.0, where the policy does not give the version.
            dialects = (OCS_9_0, OCS) if dialect is OCS and "-binding" in words else (dialect, OCS)
            with contextlib.suppress(QsubError):
                typed = self._parse(words, dialects, run.submitted)
                env = typed.sent_env
                dialect = dialects[0] if "bamount" not in typed.sent else typed.dialect
                # Requests come from the category, because it includes the script's #$ lines.
                params |= {k: v for k, v in typed.sent.items() if not _IN_CATEGORY.fullmatch(k)}
                requests = requests | self._as_typed(requests, typed)
                if "-wd" not in words:
                    params.pop("cwd", None)  # -cwd does not say where
        if params.get("M", f"@{HOST}") == f"@{HOST}":
            params["M"] = f"{run.owner}@{HOST}"
        params = (NO_BINDING if dialect.binding_options else {}) | params | requests
        params |= {"CLIENT": "qmaster", "CONTEXT": "server", "USER": run.owner, "GROUP": run.group}
        params |= {"JOB_ID": str(run.job_id), "N": run.name or "STDIN", "A": run.account or "sge"}
        if run.project not in ("NONE", ""):
            params["P"] = run.project
        return in_engine_order(params, dialect), env, dialect

    def _as_typed(self, requests: dict[str, str], typed: Draft) -> dict[str, str]:
        """A category is sorted, and may give sizes in bytes. The line has their own order and spelling."""
        lists, read = {}, self._resources.read
        for param in requests.keys() & REQUEST_LISTS:
            recorded = self._resources.split(requests[param])
            for name, (request, value) in typed.requests(param).items():
                with contextlib.suppress(BadRequest):
                    if name in recorded and read(name, value) == read(name, recorded[name][1]):
                        del recorded[name]
                        recorded[name] = (request, value)
            lists[param] = ",".join(request for request, _ in recorded.values())
        return lists
