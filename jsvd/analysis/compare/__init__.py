"""Finds the jobs that two policies, OLD and NEW, treat differently. Either may be an executable JSV.

Theory of operation
-------------------

Both are run by the daemon's own evaluator (pair.py). A JSV is run as a policy with one `jsv` rule.

    job        What is submitted, and by whom. It is generated, typed by the user, or recorded (jobs.py).
    answer     What one policy did with a job. A `trial` is a job with both answers (answers.py).
    trait      One thing that a policy did, with the job's own numbers and names masked: "sets queues to
               long.q", "rule size rejects". A trial's traits are its `behaviour`.
    cause      One way in which the answers differ, or a fault of a JSV. Findings are grouped by cause.
    change     A few settings to put on a job, such as `-P orion` or `-pe smp 4`.
    axis       A setting that takes a number, such as `-l h_rt`.
    base       A job that showed a new trait, and so is worth varying.

Random jobs alone would hardly ever be exactly at a limit, in the one branch where that limit counts. So the
search is led by what the policies contain and do:

1. constants.py reads the words and numbers in both policies' text. space.py makes changes and axes of them.
2. search.py first looks for the `baseline`, a plain job that is accepted: many sites require a project.
3. It tries every word on that job in every role (as a user, a queue, a variable ...). The changes that make
   a policy behave unusually are kept as `relevant`.
4. It walks each axis. Where two neighbouring numbers behave differently, probes.py bisects down to the last
   byte or second. That finds a threshold whether or not it was written anywhere, products included.
5. Each job with a new trait becomes a base, which gets all the relevant changes and walks in its turn. In
   between, bases, changes and numbers are combined at random.
6. The first jobs with each cause are tried again, to tell a difference from a JSV that answers
   inconsistently. They are then shortened for as long as the cause remains. Causes that end at the same job
   are one group.

All choices are made in the main process, from the seed and from results taken in the order in which they
were asked for. The other processes only run probes (dispatcher.py). So the number of cores changes nothing.

run.py ties these together, findings.py keeps what was found, and report.py and saved_tests.py write it out.
"""
