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

-- The nodes' own writes have no audit event. An insert of no row must wake nobody, or two nodes
-- that both skip a locked task would wake each other without a pause.
create trigger wake_nodes_to_start after insert on runs
for each row execute function wake_nodes();

create trigger wake_nodes_to_stop after update of stop_requested, state on runs
for each row when (new.stop_requested > old.stop_requested or new.state = 'lost')
execute function wake_nodes();

create trigger wake_nodes after insert on notifications
for each row execute function wake_nodes();
