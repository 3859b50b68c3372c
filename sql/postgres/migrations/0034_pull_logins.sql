-- An attempt to pull belongs to the login that began it.

set local search_path = ql3, pg_temp;

alter table pull_attempts add column node_login text;
