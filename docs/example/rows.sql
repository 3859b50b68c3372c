-- A small, invented panel.

insert into Crontabs (id, name, command, schedule, isPinned, isDisabled, labels) values
    (1, '每日问候',     'task greet.py',                     '0 8 * * *',     1, 0, '["daily"]'),
    (2, '多账号签到',   'task checkin.py desi ACCOUNTS 1-2', '30 7 * * 1-5',  0, 0, '[]'),
    (3, 'Disk report',  'task disk.sh | tail -n 1',          '0 */6 * * *',   0, 0, '[]'),
    (4, 'Trim old logs', 'ql rmlog 30',                      '0 3 * * 0',     0, 0, '[]'),
    (5, '月末对账',     'task -m 5m greet.py now',           '0 0 20 L * *',  0, 1, '[]'),
    (6, 'Half-typed',   'task greet.py',                     '0 25 * * *',    0, 0, '[]');

update Crontabs set extra_schedules = '[{"schedule":"0 20 * * *"}]' where id = 1;

insert into Auths (type, info) values ('systemConfig', '{"timezone":"Asia/Shanghai"}');
