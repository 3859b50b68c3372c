-- A node listens on the channel ql3_work, and reads scheduler_pulse when anything comes there.

create function wake_nodes() returns trigger
language plpgsql as $$
begin
    notify ql3_work;
    return null;
end $$;
comment on function wake_nodes is
    'This trigger wakes the nodes when its transaction commits. The message is empty, since any '
    'login may listen.';

-- Each allowed write moves this key: an edit, a start, a stop, a pull or an order of libraries.
create trigger wake_nodes after update of newest_audit_key on projects
for each row execute function wake_nodes();

create function added_runs_wake_nodes() returns trigger
language plpgsql as $$
begin
    if exists (select from added) then
        notify ql3_work;
    end if;
    return null;
end $$;
comment on function added_runs_wake_nodes is
    'This trigger wakes the nodes once for a batch of runs. An insert of no row wakes nobody, or '
    'two nodes that both skip a locked task would wake each other without a pause.';

-- The nodes' own writes have no audit event.
create trigger wake_nodes_to_start after insert on runs referencing new table as added
execute function added_runs_wake_nodes();

create trigger wake_nodes_to_stop after update of stop_requested, state on runs
for each row when (new.stop_requested > old.stop_requested or new.state = 'lost')
execute function wake_nodes();

create trigger wake_nodes after insert on notifications
for each row execute function wake_nodes();
