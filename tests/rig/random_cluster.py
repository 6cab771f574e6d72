"""Seeded random clusters, as files for qconf, and jobs for them."""

import re

from jsvd.fit.request import Request
from jsvd.job.binding import BindingRequest
from jsvd.job.values import engine_number
from tests.rig.accounts import HOSTS, USERS
from tests.rig.simulated import BINDING_ENGINES, PE_FLAGS, example_cluster, without_terabytes

PROJECTS = ("astro", "ml", "teach")
USERSETS = ("staff", "students", "physics", "guests")
GENERATIONS = ("zen2", "zen3", "icelake", "Sapphire")
RULES = {
    "smp": "$pe_slots",
    "mpi": "$fill_up",
    "mpi_rr": "$round_robin",
    "mpi_2": "2",
    "mpi_4": "4",
    "one": "1",
}
TIMES = ("1:00:00", "4:00:00", "24:00:00", "168:00:00")
MEMORIES = ("4G", "8g", "16G", "32G", "64G")


def record(template, **values):
    for key, value in values.items():
        template = re.sub(rf"(?m)^{key}\s.*", lambda _, key=key, value=value: f"{key} {value}", template)
    return template


def _pairs(values):
    return ",".join(f"{name}={value}" for name, value in values.items()) or "NONE"


class RandomCluster:
    """What only some engines have is drawn only for them, so that each engine keeps its seeds.

    So are the `oddities`: see `_add_oddities`.
    """

    def __init__(self, random, engine="soge", oddities=False):
        self.oddities = oddities
        self.random = random
        self.engine = engine
        self.hosts = sorted(random.sample(HOSTS, random.randint(4, len(HOSTS))))
        self.groups = {f"@g{n}": self.some(self.hosts, 5) for n in range(1, 4)}
        self.groups["@gall"] = [*self.some(list(self.groups), 2), *self.hosts[::2]]
        self.groups["@every"] = ["@gall", *self.hosts]
        self.queues = random.sample(["short.q", "long.q", "big.q", "all.q", "lab"], random.randint(2, 5))
        self.forced_time = self.chance(0.15)
        self.example = example_cluster()
        self.objects = {
            "complexes": self._complexes(),
            "userset": {name: self._userset(name) for name in USERSETS},
            "project": {name: self._project(name) for name in PROJECTS},
            "host": self._hosts(),
            "hgrp": {g: f"group_name {g}\nhostlist {' '.join(hosts)}\n" for g, hosts in self.groups.items()},
            "pe": {name: self._pe(name) for name in RULES},
            "queue": {name: self._queue(name) for name in self.queues},
            "rqs": {f"set{n}": self._quota_set(f"set{n}") for n in range(random.randint(1, 4))},
        }

        if engine != "soge":
            for name in RULES:
                flags = (f"{flag} {self.pick('TRUE', 'FALSE', 'FALSE', 'FALSE')}\n" for flag in PE_FLAGS)
                text = self.objects["pe"][name] + "".join(flags)
                # qmaster refuses master_forks_slaves without job_is_first_task.
                forks = "master_forks_slaves TRUE" in text or "daemon_forks_slaves TRUE" in text
                self.objects["pe"][name] = (
                    record(text, job_is_first_task="TRUE", control_slaves="TRUE") if forks else text
                )
            self.objects["complexes"][3] = f"scratch scr MEMORY <= YES {self.pick('JOB', 'HOST')} 0 0"
        if engine in BINDING_ENGINES:
            first, second = random.sample([(1, 2, 1), (1, 4, 2), (2, 2, 2), (2, 3, 1), (2, 8, 1)], 2)
            self.objects["topologies"] = {first: self.hosts[1::2], second: self.hosts[self.pick(0, 2) :: 2]}
            self.objects["binding_params"] = _pairs(
                {
                    "enabled": "true",
                    "implicit": self.pick("false", "false", "false", "true"),
                    "default_unit": self.pick("C", "C", "C", "T"),
                    "on_any_host": self.pick("true", "false"),
                    "filter": self.pick("NONE", "NONE", "first_core"),
                }
            )

        if oddities:
            self._add_oddities()

    def _add_oddities(self):
        """Overlapping overrides, closed queues, load values, and forced and non-requestable resources."""
        objects = self.objects
        objects["calendar"] = {"shut": "calendar_name shut\nyear NONE\nweek mon-sun=off\n"}
        for name, text in objects["queue"].items():
            overlap = "io=1.5,[@g1=gpu=1],[@gall=highmem=TRUE],[@g2=NONE]"
            changes = self.sparse(
                complex_values=(0.35, [overlap, "NONE,[@every=gpu=2],[@g3=seat=9]"]),
                calendar=(0.25, ["shut", "NONE,[@g1=shut]", f"NONE,[{self.hosts[0]}=shut]"]),
            )
            objects["queue"][name] = record(text, **changes)
        closed = [self.queues[0], f"*@{self.pick(*self.hosts)}", f"{self.queues[1]}@@g2"]
        objects["disabled"] = [name for name in closed if self.chance(0.4)]
        objects["load"] = {}
        for host in self.hosts[self.pick(0, 1) :]:  # the first may report nothing
            total = self.pick(16, 64)
            objects["load"][host] = {
                "mem_total": f"{total}G",
                "mem_free": f"{total - 2}G",
                "swap_total": "2G",
            }
            objects["load"][host] |= {"swap_free": "2G", "arch": "lx-amd64"}
        self.forced = self.sparse(hostname=(0.15, ["h HOST"]), arch=(0.15, ["a RESTRING"]))
        objects["complexes"] += [f"{name} {kind} == FORCED NO NONE 0" for name, kind in self.forced.items()]
        objects["complexes"].append(f"seat seat INT <= NO {self.pick('JOB', 'YES')} 1 0")
        if self.chance(0.4):
            host = self.pick(*self.hosts, *self.hosts, "global")
            text = objects["host"][host].replace("complex_values ", "complex_values seat=50,")
            objects["host"][host] = text.replace("seat=50,NONE", "seat=50")
        limits = self.sparse(
            seats=(0.4, [f"limit users {self.pick(*USERS)} queues {self.queues[-1]} to seat=50"]),
            spared=(
                0.4,
                [f"limit pes mpi* hosts @g1 to slots=10\nlimit queues {self.queues[-1]} to slots=0"],
            ),
        )
        objects["rqs"] |= {n: f"{{\nname {n}\nenabled TRUE\n{text}\n}}\n" for n, text in limits.items()}

    def chance(self, probability):
        return self.random.random() < probability

    def pick(self, *choices):
        return self.random.choice(choices)

    def some(self, items, most):
        return self.random.sample(items, self.random.randint(1, min(most, len(items))))

    def maybe(self, probability, items, most=2):
        return " ".join(self.some(items, most)) if self.chance(probability) else "NONE"

    def sparse(self, **options):
        """Of name=(probability, choices), the names that come up, each with one choice."""
        return {name: self.pick(*choices) for name, (odds, choices) in options.items() if self.chance(odds)}

    def _complexes(self):
        memory = self.pick("YES 1G", "YES 0", "YES 3G", "JOB 0", "JOB 2G", "NO 0")
        return [
            f"h_vmem h_vmem MEMORY <= YES {memory} 0",
            f"h_rt h_rt TIME <= {'FORCED' if self.forced_time else 'YES'} NO 0:0:0 0",
            f"gpu g INT <= {self.pick('YES', 'YES', 'FORCED')} {self.pick('YES', 'YES', 'JOB')} 0 0",
            "scratch scr MEMORY <= YES JOB 0 0",
            "lic_job lj INT <= YES JOB 0 0",
            f"lic_slot lsl INT <= YES YES {self.pick(0, 0, 0, 1)} 0",
            f"io io DOUBLE <= YES YES {self.pick(0, 0, 0.25)} 0",
            f"highmem hm BOOL == {self.pick('FORCED', 'YES')} NO 0 0",
            f"cpu_gen gen {self.pick('RESTRING', 'STRING', 'CSTRING')} == YES NO NONE 0",
            f"speed spd INT {self.pick('<=', '>=', '<', '>', '!=')} YES NO 0 0",
            "exclusive excl BOOL EXCL YES YES 0 0",
            "fpga fpga INT <= YES YES 0 0",
        ]

    def _userset(self, name):
        entries = self.some([*USERS, *sorted({f"@{group}" for group in USERS.values()})], 4)
        return record(self.example["userset"]["staff"], name=name, entries=",".join(entries))

    def _project(self, name):
        lists = {"acl": self.maybe(0.1, USERSETS), "xacl": "NONE"}
        return record(self.example["project"]["teach"], name=name, **lists)

    def _access(self, odds):
        """The engine refuses a name that is on both an allow list and its deny list."""
        usersets, projects = self.random.sample(USERSETS, 4), self.random.sample(PROJECTS, 3)
        return {
            "user_lists": self.maybe(odds, usersets[:3], 3),
            "xuser_lists": self.maybe(odds, usersets[3:]),
            "projects": self.maybe(odds / 2, projects[:2]),
            "xprojects": self.maybe(odds, projects[2:]),
        }

    def _hosts(self):
        template = self.example["host"]["global"]
        kinds = []
        for _ in range(self.random.randint(2, 5)):
            cores = self.pick(2, 4, 6, 8, 16)
            values = {"num_proc": cores} | self.sparse(
                slots=(0.6, [cores, cores + 1]),
                h_vmem=(0.8, ["16G", "24g", "64G", "128G"]),
                gpu=(0.3, [0, 1, 2, 4]),
                scratch=(0.6, ["100G", "1T"]),
                cpu_gen=(0.8, GENERATIONS),
                exclusive=(0.5, ["true"]),
                highmem=(0.15, ["true", "true", "false"]),
                speed=(0.7, [10, 20, 30]),
                io=(0.4, [1, 2.5]),
                lic_job=(0.1, [1, 2]),
                h_rt=(0.05, TIMES),
            )
            kinds.append({"complex_values": _pairs(values), **self._access(0.07)})
        values = self.sparse(
            lic_job=(0.8, [2, 5]),
            lic_slot=(0.8, [10, 20]),
            io=(0.3, [5.5]),
            slots=(0.1, [20]),
            speed=(0.1, [20]),
        )
        hosts = {name: record(template, hostname=name, **self.pick(*kinds)) for name in self.hosts}
        return hosts | {"global": record(template, complex_values=_pairs(values), **self._access(0.01))}

    def _pe(self, name):
        access = self._access(0.1)
        return record(
            self.example["pe"]["smp"],
            pe_name=name,
            allocation_rule=RULES[name],
            slots=self.pick(999, 999, 30, 10),
            job_is_first_task=self.pick("TRUE", "FALSE"),
            control_slaves=self.pick("TRUE", "FALSE"),
            user_lists=access["user_lists"],
            xuser_lists=access["xuser_lists"],
        )

    def _varying(self, odds, value):
        """A queue's attribute, now and then with overrides for a host or for groups."""
        targets = self.some([*self.hosts, "@g1", "@g2", "@g3", "@gall"], 2) if self.chance(odds) else []
        return ",".join([str(value()), *(f"[{target}={value()}]" for target in targets)])

    def _queue(self, name):
        def values():
            return _pairs(
                self.sparse(
                    highmem=(0.15, ["TRUE"]),
                    gpu=(0.1, [1, 2]),
                    h_vmem=(0.1, ["32G"]),
                    io=(0.1, [1.5]),
                    scratch=(0.1, ["50G"]),
                    cpu_gen=(0.05, GENERATIONS),
                )
            )

        return record(
            self.example["queue"]["short.q"],
            qname=name,
            seq_no=self.random.randint(0, 3),
            hostlist=" ".join(self.some([*self.groups, "@every", "@every", self.pick(*self.hosts)], 1)),
            qtype=self._varying(0.1, lambda: self.pick(*["BATCH INTERACTIVE", "BATCH"] * 4, "NONE")),
            pe_list=self._varying(0.2, lambda: " ".join(self.random.sample(list(RULES), self.pick(3, 5, 6)))),
            slots=self._varying(0.5, lambda: self.pick(1, 2, 3, 4, 4, 8, 8, 16, 16, 0)),
            h_rt=self._varying(0.2, lambda: self.pick(*TIMES, "INFINITY")),
            s_rt=self.pick("INFINITY", "INFINITY", *TIMES),
            h_vmem=self._varying(0.2, lambda: self.pick(*MEMORIES, "INFINITY", "INFINITY")),
            h_fsize=self.pick("INFINITY", "100G"),
            complex_values=self._varying(0.15, values),
            **self._access(0.12),
        )

    def _filter(self, items):
        chosen = [("!" if self.chance(0.25) else "") + item for item in self.some(items, 2)]
        text = self.pick("*", ",".join(chosen), ",".join(chosen), ",".join(["*", *chosen]))
        return f"{{{text}}}" if self.chance(0.55) else text

    def _quota_set(self, name):
        lines = []
        for number in range(self.random.randint(1, 4)):
            members = {
                "users": (0.6, [*USERS, *(f"@{name}" for name in USERSETS), "fz[a-c]*", "@st*"]),
                "projects": (0.25, [*PROJECTS, "*"]),
                "pes": (0.2, [*RULES, "mpi*", "*"]),
                "queues": (0.4, [*self.queues, "*.q"]),
                "hosts": (0.45, [*self.hosts, *self.groups, "fzn*", "@g?", self.hosts[0].upper()]),
            }
            filters = {
                key: self._filter(items) for key, (odds, items) in members.items() if self.chance(odds)
            }
            slots = [0, 2, 3, 5, 6, 8, 12, 20, 30]
            if filters.get("hosts", "").startswith("{"):
                slots += ["$num_proc", "$num_proc*2", "$num_proc-1", "$num_proc*0.6", "$num_proc*0.5+1"] * 2
            limits = self.sparse(
                h_vmem=(0.2, ["8G", "20G", "100G"]),
                gpu=(0.15, [0, 1, 3]),
                lic_job=(0.1, [1, 3]),
                lic_slot=(0.1, [4, 6]),
                scratch=(0.05, ["80G"]),
                h_rt=(0.1, TIMES),
                cpu_gen=(0.04, GENERATIONS),
                highmem=(0.04, ["true", "false"]),
                speed=(0.04, [20]),
            )
            if not limits or self.chance(0.5):
                limits["slots"] = self.pick(*slots)
            words = [f"name r{number}"] * self.chance(0.5) + [f"{k} {v}" for k, v in filters.items()]
            lines.append(f"limit {' '.join(words)} to {_pairs(limits)}\n")
        return f"{{\nname {name}\nenabled {'TRUE' if self.chance(0.9) else 'FALSE'}\n{''.join(lines)}}}\n"

    def _queue_name(self):
        queue = self.pick(*self.queues, *self.queues, "*", "*.q", f"!{self.queues[0]}")
        return queue + self.pick(
            "", "", "", f"@{self.pick(*self.hosts)}", f"@{self.pick(*self.groups)}", "@fz?[12]"
        )

    def nudged(self, request):
        """The job as it is, or with a little more of one numeric resource."""
        if request.resources and self.chance(0.4):
            name, text = self.pick(*request.resources)
            if text[0].isdecimal() and name != "hm":
                others = (pair for pair in request.resources if pair[0] != name)
                return request._replace(resources=(*others, (name, f"{engine_number(text) + 1:.0f}")))
        return request

    def job(self):
        request = self._plain_job()
        if self.oddities:
            more = self.sparse(
                mem_free=(0.15, ["1G", "14G", "17G", "60G", "65G", "500G"]),
                swap_free=(0.04, ["1G", "3G"]),
                a=(0.85 if "arch" in self.forced else 0.02, ["lx-amd64", "lx*"]),
                h=(0.85 if "hostname" in self.forced else 0, ["fz*", *self.hosts[:2]]),
            )
            request = request._replace(resources=tuple((dict(request.resources) | more).items()))
        if self.engine == "soge":
            return request
        request = request._replace(resources=tuple((n, without_terabytes(v)) for n, v in request.resources))
        if request.pe and self.chance(0.45):
            request = self._with_scopes(request)
        if self.engine in BINDING_ENGINES:
            if self.chance(0.3):
                amount, unit = self.pick(1, 1, 2, 2, 3, 4, 8, 9, 17), self.pick(*"CCCTTS")
                request = request._replace(binding=BindingRequest(amount, unit, self.chance(0.6), False))
            if request.pe and self.chance(0.2):
                request = request._replace(allocation_rule=self.pick(*RULES.values(), "3"))
        return request

    def _with_scopes(self, request):
        """Move some requests to the master task, to the others, or to both with different amounts."""
        shared, master, slave = [], [], []
        for name, text in ({"h_vmem": self.pick("1G", "4G", "8G")} | dict(request.resources)).items():
            # qmaster refuses a per-job consumable for the other tasks.
            per_job = any(name in line.split()[:2] and " JOB " in line for line in self.objects["complexes"])
            self.pick(shared, master, master if per_job else slave).append((name, text))
            if name == "h_vmem" and slave and self.chance(0.6):
                master.append((name, self.pick(*MEMORIES)))
        if request.queues and not request.master_queues and self.chance(0.4):
            request = request._replace(queues=(), slave_queues=request.queues)
        return request._replace(
            resources=tuple(shared), master_resources=tuple(master), slave_resources=tuple(slave)
        )

    def _plain_job(self):
        user, (first, second) = self.pick(*USERS), self.random.sample(self.hosts, 2)
        resources = self.sparse(
            h_rt=(
                0.9 if self.forced_time else 0.3,
                [*TIMES, "0:30:00", "3601", "5::", "200:00:00", "INFINITY"],
            ),
            s_rt=(0.04, TIMES),
            h_vmem=(0.35, [*MEMORIES, "0", "512M", "1.5G", "2G", "17g", "100G"]),
            h_fsize=(0.03, ["1G", "1T"]),
            g=(0.12, ["0", "1", "1", "2", "3", "5"]),
            scratch=(0.08, ["10G", "90G", "500G", "2T"]),
            lj=(0.08, ["1", "2", "4", "6"]),
            lic_slot=(0.08, ["1", "2", "011", "0x10"]),
            io=(0.06, ["0.1", "0.5", "1.25", "3"]),
            hm=(0.12, ["true", "TRUE", "1", "false"]),
            gen=(
                0.12,
                [*GENERATIONS, "zen*", "sapphire", "!zen2", "zen4|ice*", "zen*&!zen3", "ice*|zen*&*3"],
            ),
            speed=(0.06, ["10", "20", "25"]),
            excl=(0.06, ["true", "false"]),
            num_proc=(0.04, ["4", "8", "16"]),
            h=(
                0.07,
                [first, first.upper(), f"{first}|{second}", f"!{first}", "fz?1|fz?2", f"!({first}|{second})"],
            ),
            qname=(0.03, [*self.queues, "*.q"]),
            fpga=(0.01, ["0", "1"]),
        )
        request = Request(
            user,
            USERS[user],
            self.pick(None, None, *PROJECTS),
            tuple(resources.items()),
            tuple(dict.fromkeys(self._queue_name() for _ in range(self.pick(0, 0, 0, 1, 1, 2)))),
        )
        if self.chance(0.4):
            return request
        slots = self.pick(1, 2, 2, 3, 4, 4, 5, 6, 8, 8, 9, 12, 16, 17, 20, 24, 32, 48)
        return request._replace(
            pe=self.pick(*RULES, "smp", "smp", "mpi", "mpi*", "mpi_?", "*"),
            slots=slots,
            max_slots=self.pick(slots, slots, slots, slots + 1, slots * 2, 9999999),
            master_queues=(self._queue_name(),) if self.chance(0.2) else (),
        )


def qsub_args(request):
    args = ["-P", request.project] if request.project else []
    args += ["-ckpt", request.checkpoint] if request.checkpoint else []
    for name, text in request.resources:
        args += ["-l", f"{name}={text}"]
    lists = {"-q": request.queues, "-masterq": request.master_queues}
    by_scope = {"master": (), "slave": request.slave_queues}
    if request.master_queues and (request.master_resources or request.slave_resources):
        lists, by_scope = {}, {"master": request.master_queues, "slave": request.queues}  # qsub refuses a mix
    for flag, names in lists.items():
        args += [flag, ",".join(names)] if names else []
    if request.pe:
        top = max(request.slots, request.max_slots)
        args += ["-pe", request.pe, f"{request.slots}-{'' if top >= 9999999 else int(top)}"]
    if request.allocation_rule:
        args += ["-par", request.allocation_rule]
    if binding := request.binding:
        kind = "slot" if binding.per_slot else "host"
        args += ["-bamount", str(binding.amount), "-bunit", binding.unit, "-btype", kind]
    for scope, names in by_scope.items():
        options = [word for name, text in request.resources_in(scope) for word in ("-l", f"{name}={text}")]
        options += ["-q", ",".join(names)] if names else []
        args += ["-scope", scope, *options] if options else []
    return args
