-- What `verify` reads. The view recomputes every digest.

-- name: faults
select fault, item from store_faults;

-- name: sealed_adoptions
select * from adoption_ledger order by audit_key;
