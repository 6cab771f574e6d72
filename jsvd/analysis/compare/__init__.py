"""Finds the jobs that two policies treat differently. Either may be an executable JSV.

Theory of operation
-------------------

    judge      OLD or NEW: a policy, run by the daemon's own evaluator. A JSV is a policy of one `jsv` rule.
    job        What is submitted, and by whom. It is generated, typed by the user, or recorded (jobs.py).
    answer     What one judge did with a job. A `trial` is a job with both answers (answers.py).
    trait      One thing that a judge did, with the job's own numbers and names masked: "sets queues to
               long.q", "rule size rejects". A trial's traits are its `behaviour`.
    cause      One way in which the answers differ, or a fault of a JSV. Findings are grouped by cause.
    change     A few settings to put on a job, such as `-P orion` or `-pe smp 4`.
    axis       A setting that takes a number, such as `-l h_rt`.
    base       A job that showed a new trait, and so is worth varying.

Random jobs alone would hardly ever be exactly at a limit, in the one branch where that limit counts. So the
search is led by what the judges show and do:

1. constants.py reads the words and numbers in both judges' text. space.py makes changes and axes of them.
2. search.py first looks for `home`, a plain job that is accepted: many sites want a project or a group.
3. It tries every word on that job in every role (as a user, a queue, a variable ...). The changes that make
   a judge behave unusually are kept as `live`.
4. It walks each axis. Where two neighbouring numbers behave differently, probes.py bisects down to the last
   byte or second. That finds a threshold whether or not it was written anywhere, products included.
5. Each job with a new trait becomes a base, which gets all the live changes and walks in its turn. In
   between, bases, changes and numbers are combined at random.
6. The first jobs with each cause are asked again, to tell a difference from a JSV that is unsteady, and are
   then cut down for as long as the cause remains. Causes that end at the same job are one group.

All choices are made in the main process, from the seed and from results taken in the order in which they
were asked for. The processes of crew.py only run probes. So the number of cores changes nothing.

run.py ties these together, findings.py keeps what was found, and report.py and saved_tests.py write it out.
"""
