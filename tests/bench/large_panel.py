"""Write a large panel: python -m tests.bench.large_panel OUT TASKS SCHEDULES_EACH."""

import random
import sys

from tests.support.panels import extras, make_panel

# Four in five are typed, and one needs a shell.
COMMANDS = (
    "task repo_{repo}/job_{n}.js",
    "task repo_{repo}/job_{n}.py now",
    "task repo_{repo}/job_{n}.js desi JD_COOKIE 1-3",
    "task repo_{repo}/job_{n}.js",
    "task repo_{repo}/job_{n}.sh | tee -a out_{n}.txt",
)
DISTINCT_SCHEDULES = 1200
COOKIES = [("JD_COOKIE", f"pt_key={n:0100};pt_pin=user_{n};") for n in range(30)]


def schedule(chance):
    hours = ",".join(map(str, sorted(chance.sample(range(24), chance.randint(1, 4)))))
    hours = chance.choice([hours, hours, hours, f"*/{chance.randint(1, 12)}", "6-23/2"])
    days = chance.choice(["* * *"] * 7 + ["*/3 * *", "* * 1-5", "1-18 6 *"])
    return f"{'30 ' * (chance.random() < 0.05)}{chance.randrange(60)} {hours} {days}"


def rows(tasks, schedules_each):
    chance = random.Random(1)
    pool = [schedule(chance) for _ in range(DISTINCT_SCHEDULES)]
    for n in range(1, tasks + 1):
        main, *others = chance.sample(pool, schedules_each)
        yield {
            "name": f"每日签到 {n}",
            "command": COMMANDS[n % len(COMMANDS)].format(n=n, repo=n // 500),
            "schedule": main,
            "extra_schedules": extras(*others) if others else None,
            "log_name": f"job_{n}",
        }


if __name__ == "__main__":
    make_panel(sys.argv[1], rows(int(sys.argv[2]), int(sys.argv[3])), COOKIES)
