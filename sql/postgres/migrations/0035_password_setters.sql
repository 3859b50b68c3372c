-- A password that was changed from a session still stands on the word of whoever set it.

set local search_path = ql3, pg_temp;

alter table password_revisions add column from_session boolean not null default false;
