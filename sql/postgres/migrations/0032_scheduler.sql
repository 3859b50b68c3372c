-- A scheduler that outlasts a wrong clock and a silent node.
set local search_path = ql3, pg_temp;
