-- The example panel's invented cookies.

insert into Envs (name, value, remarks) values
    ('ACCOUNTS', 'user=first;token=example-1', '主号'),
    ('ACCOUNTS', 'user=second;token=example-2', null),
    ('ACCOUNTS', 'user=third;token=example-3', null);
