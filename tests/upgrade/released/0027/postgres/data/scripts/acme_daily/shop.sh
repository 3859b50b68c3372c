# cron: 0 4 29 2 *
echo two
