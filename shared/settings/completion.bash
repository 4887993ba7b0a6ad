# shellcheck shell=bash disable=SC2154
# Completion for Runfleet's programs. The caller has two arrays, whose keys start with a slash, as
# a command's name may be empty:
#   commands[/COMMAND]      its long options
#   values[/COMMAND FLAG]   for a flag that takes a value: its choices, @file, @folder or nothing.
#                           With an empty FLAG, the same for the command's operands

# Whether the flag $1 takes a value. That is the same in every command that has it.
_runfleet_takes_value() {
    [[ $1 != *=* && " ${!values[*]} " == *" $1 "* ]]
}

# Offers what may stand for $2, of the kind $1. A list goes on after its last comma.
_runfleet_offer() {
    local head=${2%"${2##*,}"}
    case $1 in
    @file) compopt -o default ;;
    @folder) compopt -o dirnames ;;
    *) mapfile -t COMPREPLY < <(compgen -P "$head" -W "$1" -- "${2##*,}") ;;
    esac
}

# $1 is what bash will replace, which starts after any = or : of the last word.
_runfleet_complete() {
    local words word last command=/ flag='' name next=''
    # COMP_WORDS would be split at = and : too. The dot stands for the cursor.
    read -ra words <<<"${COMP_LINE:0:COMP_POINT}."
    last=${words[-1]%.}
    for word in "${words[@]:1:${#words[@]}-2}"; do
        if [[ $flag ]]; then
            flag=
        elif [[ $word == -?* ]]; then
            ! _runfleet_takes_value "$word" || flag=$word
        elif [[ $command == / ]]; then
            command+=$word
        elif [[ ! ${commands[$command]+known} ]]; then
            command+=" $word"
        fi
    done
    [[ $flag || $last != --*=* ]] || flag=${last%%=*}

    COMPREPLY=()
    if [[ $flag ]]; then
        _runfleet_offer "${values["$command $flag"]-}" "$1"
    elif [[ $last == -* ]]; then
        _runfleet_offer "${commands[$command]---help --version}" "$1"
    elif [[ $command != / && ${commands[$command]+known} ]]; then
        _runfleet_offer "${values["$command "]}" "$1"
    else
        [[ $command == / ]] || command+=' '
        for name in "${!commands[@]}"; do
            [[ $name == "$command"* ]] || continue
            name=${name#"$command"}
            next+=" ${name%% *}"
        done
        _runfleet_offer "$next" "$1"
    fi
}
