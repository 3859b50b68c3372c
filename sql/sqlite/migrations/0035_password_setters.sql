-- A password that was changed from a session still stands on the word of whoever set it.

alter table password_revisions add column from_session integer not null default 0;
