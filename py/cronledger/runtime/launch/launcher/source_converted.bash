# Sources a file as if it had no byte order mark or CRLF. This is no function, in which the file's
# `declare` would be local.
#
# `\.` is the builtin, and not our alias. The arguments are the number of the caller's own, then
# those, and then the words after `source`.

_task_source_words=("${@:$1 + 2}")
[[ ${_task_source_words[0]-} != -- ]] || _task_source_words=("${_task_source_words[@]:1}")
if ((${#_task_source_words[@]} > 1)); then
    set -- "${_task_source_words[@]:1}"
else
    set -- "${@:2:$1}"
fi
if _task_is_from_windows "${_task_source_words[0]}"; then
    # bash reads the text from a pipe, whose name BASH_SOURCE would have. Each file gets an array
    # of its own instead, since its functions may be called after it has ended.
    _task_SOURCE=("${_task_source_words[0]}" "${_task_SOURCE[@]}")
    _task_sources=$((${_task_sources-0} + 1))
    eval "_task_SOURCE_$_task_sources"'=("${_task_SOURCE[@]}")'
    \. <(
        LC_ALL=C command -p sed -e $'1s/^\xef\xbb\xbf//; s/\r$//' \
            -e "s/BASH_SOURCE/_task_SOURCE_$_task_sources/g" "${_task_source_words[0]}"
    )
    _task_source_status=$?
    _task_SOURCE=("${_task_SOURCE[@]:1}")
    return "$_task_source_status"
fi
\. "${_task_source_words[0]}"
