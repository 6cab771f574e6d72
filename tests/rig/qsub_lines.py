"""Random command lines for qsub and its kin, and the messages of a job in a form that can be compared."""

import re

from jsvd.protocol.decode import messages_of

# Each option with values to draw from, good and bad. A real cell must have the objects that they name.
_VALUES = {
    "-l": "h_rt=2:00:00|h_rt=90|h_rt=1.5|s_rt=::5|h_cpu=0x10|h_rt=INFINITY|h_rt=1:30|h_rt=2m|h_rt=-5|h_rt=|"
    "mf=2g|mem_free=1.5G|h_vmem=4G|h_vmem=1T|h_vmem=4GB|h_vmem=1,5G|h_vmem|x|xs=false|x=yes|g=2|gpu=1|"
    "a=lx-*|arch=x|h=localhost|slots=2|h_rt=1,mf=1G,h_rt=2|mf=1G,s_rt=1,mem_free=2G|x h_rt=7|=1|wall=1:0:0",
    "-q": "all.q|b.q|all.q,b.q|*@localhost|all*",
    "-masterq": "all.q|b.q",
    "-pe smp": "1|4|2-8|4-|-4|8-2|2:4|1,2,4-8|2,64|2-8:2|many",
    "-t": "1|5|1-8|1:8|8-1|2-10:4|1:8:2|1,3,5|1-4,5-8|1,3,4|1-8:0|01-010|x",
    "-tc": "0|2",
    "-N": "a|a.b+c|9x|a b|a/b|a:b|none|é",
    "-A": "acct|1a|a b|a@b|",
    "-P": "chem",
    "-p": "0|-5|+7|2000",
    "-js": "0|03|-1",
    "-m": "a|be|sba|n|x|a,b",
    "-M": "a|a@x|b@x,c|a,b",
    "-o": "out|/a b/|localhost:x|:y",
    "-e": "err|a,localhost:b",
    "-i": "in",
    "-S": "/bin/sh",
    "-wd": "/tmp|rel",
    "-a": "203001021800|3012312359.30|203002301200|203013011200|tomorrow",
    "-ac": "a=1|b,a=2|c=|d=x y",
    "-dc": "a",
    "-sc": "z=1",
    "-v": "A=1|B=x\ty,A=2|HOME|UNSET|TERM=vt100|TERM|DISPLAY=h:0|C='a,b'",
    "-hold_jid": "1|a*,2",
    "-hold_jid_ad": "7",
    "-ckpt ck -c": "sx|xm|n|q",
    "-ckpt ck -c s -c": "100|1:0:0|100000",
    "-c": "n|s",
    "-w": "n|w|x",
    "-j": "y|N|true",
    "-R": "yes|n",
    "-r": "y|n",
    "-shell": "y|n",
    "-now": "n|x",
    "-pty": "n",
    "-binding": "linear:2|linear|linear:2:0,1|striding:2:4|explicit:0,1:1,1|x",
    "-binding env": "striding:2:4:0,1",
    "-scope": "global|master|slave|all",
    "-pe smp 4 -scope": "master|slave",
    "-pe smp 4 -par": "2|$round_robin|x",
    "-dept": "defaultdepartment",
    "-bamount": "0|2",
    "-bamount 1 -bunit": "T|CS|EC|Q",
    "-btype": "host|x",
    "-binstance": "env|pe|PE",
    "-bfilter": "SCc",
    "-display": "h:1",
}
_SWITCHES = ["-soft", "-hard", "-cwd", "-h", "-notify", "-V", "-terse", "-noshell", "-verbose", "-X", "-nope"]
_COMMANDS = {
    "qsub": [["job.sh"], ["job.sh", "a b", "", "-l"], ["-b", "y", "/bin/echo", "x"], ["options.sh"]],
    "qrsh": [["true"], ["/bin/echo", "a b", "c"], []],
    "qlogin": [[]],
}
SCRIPT = "#$ -q all.q\n#$ -l h_rt=0:10:0,a=y -N script\n#$ -M s@x -m e -v S=1 -ac s=1 -o s.out\n#$ -q b.q\n"
_ONCE = ("-h",)  # Open Cluster Scheduler loses the hold if it is given twice


def random_line(chance, options):
    """A line of up to five options. It seldom has one that is not among this engine's `options`."""
    client = chance.choices(list(_COMMANDS), [12, 2, 1])[0]
    argv = [client]
    for _ in range(chance.randint(1, 5)):
        option = chance.choice([*_VALUES, *_SWITCHES, *["-l"] * 14, *["-q", "-pe smp"] * 3])
        words = option.split()
        foreign = any(word[1:] not in options for word in words if word[0] == "-")
        if not (words[0] in _ONCE and words[0] in argv) and (not foreign or chance.random() < 0.1):
            argv += words + ([chance.choice(_VALUES[option].split("|"))] if option in _VALUES else [])
    return argv + chance.choice(_COMMANDS[client])


def offline_messages(draft):
    return messages_of(draft.params, draft.env, draft.dialect)


def with_stand_ins(messages, host="localhost"):
    """An engine's messages, with jsvd's stand-ins for the job's number, the host and qrsh's port."""
    text = "\0".join(message.removesuffix("\n") for message in messages if message != "BEGIN\n")
    text = re.sub("(?<=\0PARAM JOB_ID )[0-9]+", "1", text)
    text = re.sub(f"(?<=\0ENV ADD QRSH_PORT ){host}:[0-9]+", "localhost:0", text)
    return re.sub(f"(\0PARAM M [^\0@]+@){host}(?=\0)", r"\1localhost", text).split("\0")
