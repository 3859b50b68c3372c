# What the panel's `task` does around a script, in its order. process.py writes the plan that comes
# before this file: the variables that begin with _task_. A TASK_ variable names a file in memory.
#
# config.sh and the hooks share this shell, so every name of ours begins with _task_.

# These are for the script, and not for a Node or Python that a hook calls.
export -n TASK_ACCOUNTS TASK_IS_SCRIPT TASK_LANGUAGE_HOOK

_task_forget_exit_on_term() {
    trap 'trap - EXIT; exit 143' TERM
}

# Sets _task_accounts, and _task_numbers to those of the list that exist, once each.
_task_choose_accounts() {
    local - IFS='&' range first last step number
    local -a taken=()
    set -f
    _task_accounts=(${!_task_variable})
    _task_numbers=()
    local count=${#_task_accounts[@]}
    for range in "${_task_ranges[@]}"; do
        range=${range//max/$count}
        first=$((${range%-*} > count ? count + 1 : ${range%-*}))
        last=$((${range#*-} > count ? count + 1 : ${range#*-}))
        step=$((first <= last ? 1 : -1))
        for ((number = first; number != last + step; number += step)); do
            if ((number >= 1 && number <= count && !taken[number])); then
                taken[number]=1
                _task_numbers+=("$number")
            fi
        done
    done
    ((${#_task_numbers[@]})) && return
    echo "task: $_task_variable has no such account" >&2
    return 1
}

_task_use_accounts() {
    local IFS='&' number
    local -a chosen=()
    for number; do chosen+=("${_task_accounts[number - 1]}"); done
    printf -v "$_task_variable" %s "${chosen[*]}"
    _task_export_if_it_fits "$_task_variable"
}

# Linux starts nothing while a variable of 128 KiB is exported.
_task_export_if_it_fits() {
    local LC_ALL=C value=${!1}
    if ((${#1} + ${#value} < 131071)); then export "$1"; else export -n "$1"; fi
}

# A hook that filters accounts exports them again, however long they are.
_task_withhold_long_variables() {
    local -
    set +u
    for _task_name in "${_task_long_names[@]}"; do _task_export_if_it_fits "$_task_name"; done
}

# Calls $1 with each chosen number, all at once, and prints their output in turn.
_task_side_by_side() {
    local number file part job failure status=0 stopped=
    local -a parts=() jobs=()
    _task_choose_accounts || return
    trap 'stopped=yes' TERM
    for number in "${_task_numbers[@]}"; do
        file=$(mktemp) && exec {part}>>"$file" && rm "$file" || return
        # Through a pipe, or `echo > /dev/stderr` would empty the file.
        { "$1" "$number" 2>&1 | cat >&"$part"; exit "${PIPESTATUS[0]}"; } &
        parts+=("$part") jobs+=("$!")
    done
    for job in "${!jobs[@]}"; do
        wait "${jobs[job]}"
        failure=$?
        ((status)) || status=$failure
        cat "/proc/self/fd/${parts[job]}"
    done
    trap - TERM
    [[ $stopped ]] && exit 143
    return "$status"
}

# Puts the run's log, as far as it has come, at $dir_log/$log_path until this subshell ends.
_task_copy_the_log() {
    # The log folder may be read-only, or closed to the user of --run-as.
    if ! [[ -d $dir_log/${TASK_LOG_PATH%/*} && -w $dir_log/${TASK_LOG_PATH%/*} ]]; then
        dir_log=$dir_tmp
        mkdir -p "$dir_log/${TASK_LOG_PATH%/*}"
    fi
    _task_copy=$dir_log/$TASK_LOG_PATH
    trap 'rm -f "$_task_copy"' EXIT
    rm -f "$_task_copy"
    (umask 077 && set -C && exec "$TASK_PYTHON" -I -S "$_task_log_so_far" >"$_task_copy")
}

_task_run_hooks_after() {
    _task_exit_code=$1
    set +eu
    [[ $_task_has_hooks_after && ! -s $TASK_AFTER_MARK ]] || return 0
    echo >>"$TASK_AFTER_MARK"
    (
        [[ $TASK_LOG_PATH ]] && _task_copy_the_log
        (
            . "${TASK_GLOBAL_AFTER:-/dev/null}" "${_task_given[@]}"
            . "${TASK_OWN_AFTER:-/dev/null}" "${_task_given[@]}"
        )
        exit
    )
}

# Prints what is exported, and the variables that are named.
_task_print_variables() {
    local IFS=$'\n' _task_name
    for _task_name in $(compgen -e) "${_task_long_names[@]}" "$@"; do
        [[ ${!_task_name+set} ]] && printf '%s=%s\0' "$_task_name" "${!_task_name}"
    done
    return 0
}

# For a script in a sandbox.
_task_gather() {
    _task_print_variables "$@" >"$TASK_GATHERED"
}

# So that the node can mask what the hooks have computed. A caller may have closed that file.
_task_show_the_node() {
    [[ -e $TASK_HOOKED ]] && _task_print_variables >>"$TASK_HOOKED"
}

# Becomes Node or Python, with what the hooks have made of the variables.
_task_become_interpreter() {
    trap - EXIT TERM
    set +eu
    echo >>"$TASK_START_MARK"
    if [[ $_task_words == _task_gather ]]; then
        _task_gather
        exit
    fi
    _task_show_the_node
    if ((${#_task_long_names[@]})); then
        local name values
        export -n "${_task_long_names[@]}"
        exec {values}< <(
            for name in "${_task_long_names[@]}"; do printf '%s=%s\0' "$name" "${!name}"; done
        )
        export TASK_LONG_VARIABLES=/proc/self/fd/$values
    fi
    # Without its preload a script would get every account.
    [[ $NODE_OPTIONS == *"$_task_node_preload"* ]] ||
        NODE_OPTIONS="$_task_node_preload $NODE_OPTIONS"
    [[ $PYTHONPATH == "$_task_python_path"* ]] ||
        PYTHONPATH=$_task_python_path${PYTHONPATH:+:$PYTHONPATH}
    export NODE_OPTIONS PYTHONPATH TASK_ACCOUNTS TASK_IS_SCRIPT TASK_LANGUAGE_HOOK
    cd "$_task_folder" && exec "${_task_words[@]}"
}

# The hooks before a Node or Python script cannot stop it: it starts however they end.
_task_run_interpreted() {
    [[ $1 ]] && TASK_ACCOUNTS="conc $_task_variable $1-$1"
    (
        _task_forget_exit_on_term
        trap _task_become_interpreter EXIT
        . "${TASK_GLOBAL_BEFORE:-/dev/null}" "${_task_given[@]}"
        _task_withhold_long_variables
        . "${TASK_OWN_BEFORE:-/dev/null}" "${_task_given[@]}"
        _task_become_interpreter
    )
    local status=$?
    [[ -s $TASK_START_MARK ]] && return "$status"
    (_task_become_interpreter)
}

# Whether the file has a byte order mark or CRLF. One with a NUL may carry an archive.
_task_is_from_windows() {
    local LC_ALL=C text
    [[ -f $1 ]] || return
    IFS= read -r -d '' text <"$1" && return 1
    [[ $text == *$'\r\n'* || $text == $'\xef\xbb\xbf'* ]]
}

# A function, as in the panel, so that a script may use `local` and `return`.
_task_source_script() {
    (($#)) && _task_use_accounts "$@"
    set -- "${_task_words[@]:1}"
    if _task_is_from_windows "${_task_words[0]}"; then
        # What it sources has come from Windows too.
        shopt -s expand_aliases
        alias {.,source}='\. "$_task_source_converted" "$#" "$@"'
        # An exported function takes the alias into another bash.
        export _task_source_converted
        export -f _task_is_from_windows
        . "$_task_source_converted" "$#" "$@" "${_task_words[0]}"
    else
        . "${_task_words[0]}"
    fi
}

# In a subshell, so that the hooks after it see its variables, and follow even its `exit`.
_task_run_in_this_shell() (
    _task_forget_exit_on_term
    trap '_task_run_hooks_after $?' EXIT
    case $_task_form:$_task_mode in
        line:*) set --; eval "$_task_line" ;;
        sourced:desi) _task_choose_accounts && _task_source_script "${_task_numbers[@]}" ;;
        sourced:*) _task_source_script ;;
    esac
    _task_status=$?
    _task_run_hooks_after "$_task_status"
    exit "$_task_status"
)

if [[ $TASK_LOG_PATH ]]; then
    log_path=$TASK_LOG_PATH log_dir=${TASK_LOG_PATH%/*}
    mkdir -p "$dir_log/$log_dir" 2>/dev/null
fi

. "${TASK_CONFIG:-/dev/null}" "${_task_given[@]}"
set +eu
# A name that bash keeps to itself, such as UID, has come through from the environment.
. "$file_env" 2>/dev/null
cd "$_task_folder" || exit

if [[ $TASK_ENDED_WITH ]]; then
    _task_run_hooks_after "$TASK_ENDED_WITH"
    exit
fi

if [[ $_task_form != interpreted ]]; then
    . "${TASK_GLOBAL_BEFORE:-/dev/null}" "${_task_given[@]}"
    _task_withhold_long_variables
    . "${TASK_OWN_BEFORE:-/dev/null}" "${_task_given[@]}"
    _task_withhold_long_variables
    set +eu
    _task_show_the_node
    cd "$_task_folder" || exit
fi

case $_task_form:$_task_mode in
    interpreted:conc) _task_side_by_side _task_run_interpreted ;;
    interpreted:*) _task_run_interpreted ;;
    sourced:conc) _task_side_by_side _task_source_script ;;
    program:*) ("${_task_words[@]}") ;;
    *) _task_run_in_this_shell ;;
esac
_task_status=$?
_task_run_hooks_after "$_task_status"
exit "$_task_status"
