# Your site's options for `--cmd slurm.pl`, `queue.pl` or `pbs.pl`. null takes the scheduler's default.
partition: null  # the queue, for Grid Engine and PBS
account: null  # the project, for Grid Engine
time: "04:00:00"  # for one worker, which stays up for one step
memory: 4G  # for one worker, unless --mem says otherwise
interface: null  # that this machine and the nodes reach each other on, such as ib0
directives: []  # further lines for the job script's header, such as "--qos=normal"
