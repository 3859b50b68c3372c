-- The chain of checkpoints. covered_rows.sql says what they cover.
--
--   Once for a key:   add_checkpoint_key
--   To make one:      begin_checkpoint, and commit. Read hashed_rows, in no transaction.
--                     Then put_checkpoint and put_checkpoint_marks, in one.
--
-- The key stays in the home, so the caller computes the digests. It shows the store a proof, which
-- is derived from the key and of which the key's id is the hash. Each key has a chain of its own,
-- and so nothing that a login does without that key touches its chain.

create table checkpoint_keys (
    key_id     text not null,
    salt       text not null,
    subject_id text collate "C" not null,
    audit_key  bigint,
    constraint checkpoint_key_is_added_once primary key (key_id),
    constraint checkpoint_key_is_well_formed
        check (key_id ~ '^[0-9a-f]{64}$' and salt ~ '^[0-9a-f]{64}$')
);
comment on table checkpoint_keys is 'Each row is a home''s key for checkpoints, and who added it.';
comment on column checkpoint_keys.salt is
    'The salt goes into the hash of each row. No role reads it, so none can test a guess against a '
    'hash.';
comment on column checkpoint_keys.audit_key is
    'This is the ledger.accept_loss event that allowed the key. It is null for the store''s first '
    'key.';

create unique index checkpoint_key_is_authorized on checkpoint_keys ((true)) where audit_key is null;

create table checkpoints (
    key_id            text    not null,
    checkpoint_no     bigint  not null,
    audit_key         bigint  not null,
    made_at_ms        bigint  not null,
    accepts_loss      boolean not null,
    coverage          integer not null,
    spans_json        text    not null,
    gaps_json         text    not null,
    former_names_json text    not null,
    earlier_digest    text,
    rows_digest       text    not null,
    digest            text    not null,
    constraint checkpoints_are_consecutive primary key (key_id, checkpoint_no),
    constraint checkpoint_is_authorized unique (audit_key),
    constraint checkpoint_digests_are_sha256 check (
        digest ~ '^[0-9a-f]{64}$' and rows_digest ~ '^[0-9a-f]{64}$'
        and earlier_digest ~ '^[0-9a-f]{64}$'
    ),
    constraint checkpoint_json_is_well_formed check (
        jsonb_typeof(spans_json::jsonb) = 'array' and jsonb_typeof(gaps_json::jsonb) = 'array'
        and jsonb_typeof(former_names_json::jsonb) = 'object'
    )
);
comment on table checkpoints is
    'Each row seals the history since the checkpoint before, under a key that is in the home.';
comment on column checkpoints.audit_key is
    'This is the event that began the checkpoint, and the last one that it covers.';
comment on column checkpoints.accepts_loss is
    'This is true if an owner made the checkpoint although the key, or the newest checkpoints, had '
    'gone.';
comment on column checkpoints.coverage is
    'The checkpoint covers the branches of covered_rows whose `since` is at most this.';
comment on column checkpoints.spans_json is 'The audit keys that it covers, as [[first, last], ...].';
comment on column checkpoints.gaps_json is
    'The keys that an open transaction might still commit. The next checkpoint takes them up.';
comment on column checkpoints.former_names_json is
    'After `db copy`, the name by which earlier checkpoints know each user.';
comment on column checkpoints.earlier_digest is
    'This is the digest of the previous checkpoint. It is null for the first.';
comment on column checkpoints.rows_digest is
    'This is the digest of the covered rows in the checkpoint''s spans.';
comment on column checkpoints.digest is
    'This is the digest of all the other columns. It is the one to keep elsewhere.';

create table checkpoint_marks (
    audit_key bigint not null,
    first_key bigint not null,
    last_key  bigint not null,
    marks     text   not null,
    constraint window_is_marked_once primary key (audit_key, first_key),
    constraint window_precedes_its_checkpoint check (first_key <= last_key and last_key <= audit_key)
);
comment on table checkpoint_marks is
    'Each row has, for a window of events, a short keyed mark of what each wrote to each table. '
    'The marks prove nothing: once a digest differs, they tell where.';
comment on column checkpoint_marks.audit_key is
    'This is the audit key of the checkpoint that the marks belong to.';

create function checkpoint_keys_guard() returns trigger
language plpgsql set search_path = ql3, pg_temp as $$
begin
    perform refuse('checkpoint_key_is_added_once') from checkpoint_keys where key_id = new.key_id;
    perform refuse('checkpoint_key_is_authorized')
    where not case
        when new.audit_key is null then not exists (table checkpoint_keys) and exists (
            select from policy_decisions
            where subject_id = new.subject_id and outcome = 'allowed'
              and operation in ('ledger.checkpoint', 'ledger.keep')
        )
        else exists (
            select from current_authority
            where audit_key = new.audit_key and operation = 'ledger.accept_loss'
              and subject_id = new.subject_id and target = new.key_id
        )
    end;
    -- A key's holder sees which tables each event wrote to.
    perform refuse('checkpoint_key_needs_every_project')
    where new.subject_id <> 'cronledger/serve' and exists (
        select project_id from projects
        except
        select project_id from current_bindings where subject_id = new.subject_id and state = 'active'
    );
    return new;
end $$;
comment on function checkpoint_keys_guard is
    'This guard lets a node or an owner add the first key, and only an audited owner another. '
    'That owner must have a role in every Project.';

create trigger guard before insert on checkpoint_keys
for each row execute function checkpoint_keys_guard();

create trigger append_only before update or delete or truncate on checkpoint_keys
execute function refuse_change();

create function checkpoints_guard() returns trigger
language plpgsql set search_path = ql3, pg_temp as $$
declare
    newest checkpoints;
begin
    select * into newest from checkpoints where key_id = new.key_id order by checkpoint_no desc limit 1;
    perform refuse('checkpoints_are_consecutive')
    where new.checkpoint_no <> coalesce(newest.checkpoint_no, 0) + 1
       or new.audit_key <= newest.audit_key;
    perform refuse('checkpoint_key_is_proven')
    where not exists (select from checkpoint_keys where key_id = new.key_id);
    perform refuse('checkpoint_is_authorized')
    where not exists (
        select from audit_events
        where audit_key = new.audit_key and outcome = 'allowed' and subject_id = subject_for(operation)
          and occurred_at_ms = new.made_at_ms
          and new.accepts_loss = (operation = 'ledger.accept_loss')
          and (
              operation = 'store.copy'
              or operation in (table checkpoint_operations)
                 and target = new.key_id and new.former_names_json = '{}'
          )
    );
    return new;
end $$;
comment on function checkpoints_guard is
    'This guard checks that a checkpoint is the next of its key, and is stored by whoever began it. '
    'Only the checkpoint of a `db copy` may have former names.';

create trigger guard before insert on checkpoints
for each row execute function checkpoints_guard();

create trigger append_only before update or delete or truncate on checkpoints
execute function refuse_change();

create function checkpoint_marks_guard() returns trigger
language plpgsql set search_path = ql3, pg_temp as $$
begin
    perform refuse('marks_come_with_their_checkpoint')
    where not exists (select from checkpoints where audit_key = new.audit_key and checkpoint_no = (
        select max(checkpoint_no) from checkpoints as chain where chain.key_id = checkpoints.key_id
    ));
    return new;
end $$;
comment on function checkpoint_marks_guard is
    'This guard lets only the newest checkpoint of a key take marks.';

create trigger guard before insert on checkpoint_marks
for each row execute function checkpoint_marks_guard();

create trigger append_only before update or delete or truncate on checkpoint_marks
execute function refuse_change();

create view checkpoint_operations (operation) as
values ('ledger.checkpoint'), ('ledger.keep'), ('ledger.accept_loss');
comment on view checkpoint_operations is
    'This view lists the operations that begin a checkpoint. Their target is the key''s id.';

create function may_read_checkpoints() returns boolean
language sql stable security definer set search_path = ql3, pg_temp as $$
    select acts_as_a_node() or pg_has_role(session_user, 'ql3_owner', 'member')
        or exists (select from allowed_operations('ledger.read'));
$$;
comment on function may_read_checkpoints is
    'This function says whether the caller is a node, owns the schema, or has a role in a Project.';

create view readable_checkpoints with (security_barrier) as
select * from checkpoints where (select may_read_checkpoints());
comment on view readable_checkpoints is 'This view shows the checkpoints to whoever may read them.';

create view checkpoint_standings with (security_barrier) as
select
    key_id, checkpoint_no, digest, has_news,
    -- The difference either way, since a clock that was ahead must not stop the next one.
    has_news and coalesce(abs(now_ms - made_at_ms) >= 86400000, true) as is_due
from (
    select
        known.key_id, coalesce(checkpoint_no, 0) as checkpoint_no, digest, made_at_ms,
        digest is null or gaps_json <> '[]'
            or newest.audit_key < (select max(audit_key) from audit_events) as has_news
    from checkpoint_keys as known
    left join checkpoints as newest on newest.key_id = known.key_id
        and checkpoint_no = (select max(checkpoint_no) from checkpoints where key_id = known.key_id)
) as chain, clock
where (select may_read_checkpoints());
comment on view checkpoint_standings is
    'This view shows each key''s newest checkpoint, whether anything has happened since, and '
    'whether the daily one is due.';

create view checkpoint_history as
select
    key_id, checkpoint_no, digest, subject_id as made_by, made_at_ms,
    to_timestamp(made_at_ms / 1000.0) as made_at, accepts_loss, audit_key, event_id
from checkpoints left join audit_events using (audit_key);
comment on view checkpoint_history is
    'This view shows each checkpoint, with who made it and when. Only `verify` can check a digest.';

create function proven_key(proof bytea) returns checkpoint_keys
language plpgsql stable set search_path = ql3, pg_temp as $$
declare
    proven checkpoint_keys;
begin
    select * into proven from checkpoint_keys where key_id = encode(sha256(proof), 'hex');
    perform refuse('checkpoint_key_is_proven') where not (found and may_read_checkpoints());
    return proven;
end $$;
comment on function proven_key is
    'This function returns the key that the caller has proven, or refuses. Other routines call it.';

create function add_checkpoint_key(proof bytea, operation text) returns void
language sql security definer set search_path = ql3, pg_temp as $$
    insert into checkpoint_keys
    select
        key_id, encode(sha256(uuid_send(gen_random_uuid()) || uuid_send(gen_random_uuid())), 'hex'),
        subject_for($2),
        (select audit_key from current_authority where operation = 'ledger.accept_loss')
    from encode(sha256(proof), 'hex') as key_id;
$$;
comment on function add_checkpoint_key is
    'This routine adds a key. Any but the first must follow begin_checkpoint of ledger.accept_loss, '
    'in the same transaction.';

create function begin_checkpoint(event_id uuid, operation text, proof bytea) returns audit_events
language sql security definer set search_path = ql3, pg_temp as $$
    select refuse('checkpoint_is_authorized') where $2 not in (table checkpoint_operations);
    select proven_key(proof) where $2 <> 'ledger.accept_loss';
    select record_decision(event_id, $2, null, encode(sha256(proof), 'hex'));
$$;
comment on function begin_checkpoint is
    'This routine asks the policy for a checkpoint, and audits the answer. It locks nothing.';

create function put_checkpoint(
    proof bytea, checkpoint_no bigint, audit_key bigint, made_at_ms bigint, accepts_loss boolean,
    coverage integer, spans_json text, gaps_json text, former_names_json text,
    earlier_digest text, rows_digest text, digest text
) returns void
language sql security definer set search_path = ql3, pg_temp as $$
    insert into checkpoints
    select key_id, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12 from proven_key(proof);
$$;
comment on function put_checkpoint is 'This routine appends a checkpoint to the chain of a key.';

create function put_checkpoint_marks(
    proof bytea, audit_key bigint, first_key bigint, last_key bigint, marks text
) returns void
language sql security definer set search_path = ql3, pg_temp as $$
    select refuse('marks_come_with_their_checkpoint') from proven_key(proof) as proven
    where not exists (select from checkpoints where audit_key = $2 and key_id = proven.key_id);
    insert into checkpoint_marks values ($2, $3, $4, $5);
$$;
comment on function put_checkpoint_marks is 'This routine keeps the marks of one window.';

-- -------------------------------------------------------------------------------------------------
-- Reading, to make a checkpoint or to check one. These need the proof too.

create function hashed_rows(
    proof bytea, first_key bigint, last_key bigint, coverage integer, renamed_at_key bigint
) returns table (audit_key bigint, source text, hash bytea)
-- One plan, on the indexes, so that a window costs the same in a store of any size.
language plpgsql stable security definer set search_path = ql3, pg_temp
set jit = off set plan_cache_mode = force_generic_plan
set enable_seqscan = off set enable_hashjoin = off set enable_mergejoin = off as $$
declare
    salt text := (proven_key(proof)).salt;
    -- From a stored row: names of the caller's choice would tell whose each event is.
    former_names jsonb := (
        select former_names_json::jsonb from checkpoints where checkpoints.audit_key = renamed_at_key
    );
begin
    return query
    select covered.audit_key, covered.source, digest('covered-row', salt || compact_json(json_build_array(
        covered.audit_key, covered.source,
        coalesce(former_names ->> who, who), coalesce(former_names ->> whom, whom)
    )) || compact_json(fields))
    from covered_rows as covered
    where covered.audit_key between first_key and last_key and since <= coverage;
end $$;
comment on function hashed_rows is
    'This function returns a salted hash of each covered row in a window, in no order. For a '
    'checkpoint from before `db copy`, the last argument is the audit key of the copy''s.';

create function end_of_window(proof bytea, first_key bigint, last_key bigint) returns bigint
language sql stable security definer set search_path = ql3, pg_temp set enable_sort = off as $$
    select proven_key(proof);
    select coalesce((
        select audit_key from audit_events where audit_key between first_key and last_key
        order by audit_key offset 1999 limit 1
    ), last_key);
$$;
comment on function end_of_window is
    'This function returns the key at which the first 2,000 events of a span end.';

create function gaps_among_events(proof bytea, from_key bigint, to_key bigint)
returns table (first_key bigint, last_key bigint)
language sql stable security definer set search_path = ql3, pg_temp as $$
    select proven_key(proof);
    select key_before + 1, audit_key - 1
    from (
        select audit_key, lag(audit_key, 1, greatest(from_key, 1) - 1) over (order by audit_key) as key_before
        from (
            select audit_key from audit_events where audit_key between greatest(from_key, 1) and to_key
            union all select to_key + 1
        ) as present
    ) as paired
    where audit_key > key_before + 1 order by audit_key;
$$;
comment on function gaps_among_events is
    'This function lists the keys of a span that no committed event has, as ranges.';

create function next_checkpoint_marks(proof bytea, of_key bigint, from_key bigint)
returns setof checkpoint_marks
language sql stable security definer set search_path = ql3, pg_temp as $$
    select proven_key(proof);
    select * from checkpoint_marks where audit_key = of_key and first_key >= from_key
    order by first_key limit 1;
$$;
comment on function next_checkpoint_marks is
    'This function returns the marks of a checkpoint''s first window that begins at a key or later.';

create function event_caption(audit_key bigint) returns text
language sql stable security definer set search_path = ql3, pg_temp as $$
    select concat_ws(' ', operation, target) || ', ' || event_id from audit_trail
    where audit_key = $1 and (
        pg_has_role(session_user, 'ql3_owner', 'member')
        or exists (select from readable_audit_events where audit_key = $1)
    );
$$;
comment on function event_caption is
    'This function names an event for `verify`, if the caller may read it.';
