export FROM_HOOK=panel
