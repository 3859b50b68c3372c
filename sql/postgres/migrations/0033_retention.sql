-- Retention.
set local search_path = ql3, pg_temp;
